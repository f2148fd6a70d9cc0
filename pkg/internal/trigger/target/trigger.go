package target

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
)

// Status is the status of a trigger that has one target.
type Status interface {
	MarkTargetMissing(v1.Target)
	MarkTargetReady()
	PropagateTargetStatus(v1.Dependency)
}

// Mark records in a trigger's status whether the target can answer calls.
func (t Resolved) Mark(status Status) {
	switch {
	case !t.Exists():
		status.MarkTargetMissing(t.Target)
	case t.CanAnswer():
		status.MarkTargetReady()
	default:
		status.PropagateTargetStatus(t.Object())
	}
}

// WatchCallers enqueues the triggers of a target whenever its readiness or its limits change.
func WatchCallers[T metav1.Object](triggers, functions, services cache.SharedIndexInformer, targetOf func(T) v1.Target, enqueue func(any)) {
	// The index ignores the target's kind, so that a change to a Function's ServerlessService, which has the same name,
	// also finds the triggers that call the Function.
	byTarget := index.New(triggers.GetIndexer(), "target", func(t T) []string { return []string{index.Key(t.GetNamespace(), targetOf(t).Name)} })
	enqueueCallers := func(obj metav1.Object) {
		for _, t := range byTarget.Get(index.Key(obj.GetNamespace(), obj.GetName())) {
			enqueue(t)
		}
	}
	index.Watch(functions, index.HandleChanges(
		func(fn *v1.Function) string { return fmt.Sprint(fn.Generation, fn.Status.Status) },
		func(fn *v1.Function) { enqueueCallers(fn) },
	))
	index.Watch(services, index.HandleChanges(
		func(sks *v1.ServerlessService) string {
			return fmt.Sprint(sks.Generation, sks.Status.Status, sks.Status.Limits)
		},
		func(sks *v1.ServerlessService) { enqueueCallers(sks) },
	))
}

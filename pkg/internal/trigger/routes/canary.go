package routes

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
)

// Canaries is what the reconcilers of Canaries and of HTTPTriggers must agree on.
type Canaries struct {
	byTrigger, byTarget index.Index[*v1.Canary]
	functions           listers.FunctionLister
	services            listers.ServerlessServiceLister
}

// NewCanaries indexes a cache of Canaries.
func NewCanaries(indexer cache.Indexer, functions listers.FunctionLister, services listers.ServerlessServiceLister) Canaries {
	return Canaries{
		byTrigger: index.New(indexer, "trigger", func(c *v1.Canary) []string {
			return []string{index.Key(c.Namespace, c.Spec.HTTPTrigger)}
		}),
		byTarget: index.New(indexer, "target", func(c *v1.Canary) []string {
			return []string{TargetKey(c.Namespace, c.Spec.From), TargetKey(c.Namespace, c.Spec.To)}
		}),
		functions: functions,
		services:  services,
	}
}

// TargetKey is a target's key in an index.
func TargetKey(namespace string, target v1.Target) string {
	return index.Key(namespace, string(target.Resolved().Kind)+"/"+target.Name)
}

// On returns the Canaries that name a trigger.
func (cs Canaries) On(namespace, trigger string) []*v1.Canary {
	return cs.byTrigger.Get(index.Key(namespace, trigger))
}

// Of returns the Canaries that move requests from or to an object.
func (cs Canaries) Of(kind v1.TargetKind, obj metav1.Object) []*v1.Canary {
	return cs.byTarget.Get(TargetKey(obj.GetNamespace(), v1.Target{Kind: kind, Name: obj.GetName()}))
}

// Winner returns the Canary that may move a trigger's requests, or nil.
func (cs Canaries) Winner(t *v1.HTTPTrigger) *v1.Canary {
	rivals := slices.DeleteFunc(cs.On(t.Namespace, t.Name), func(c *v1.Canary) bool { return c.DeletionTimestamp != nil })
	if len(rivals) == 0 {
		return nil
	}
	return slices.MinFunc(rivals, index.ByAge)
}

// Target returns a *Function or a *ServerlessService, or nil if there is none.
func (cs Canaries) Target(namespace string, target v1.Target) metav1.Object {
	if target.Resolved().Kind == v1.TargetKindFunction {
		if fn, err := cs.functions.Functions(namespace).Get(target.Name); err == nil {
			return fn
		}
	} else if sks, err := cs.services.ServerlessServices(namespace).Get(target.Name); err == nil {
		return sks
	}
	return nil
}

// SubjectOf returns what a Canary is about now, given its new target or nil. A status with another subject is void.
func SubjectOf(c *v1.Canary, to metav1.Object) v1.CanarySubject {
	subject := v1.CanarySubject{
		HTTPTrigger: c.Spec.HTTPTrigger,
		From:        c.Spec.From.Resolved(),
		To:          c.Spec.To.Resolved(),
		RestartedAt: c.Annotations[stoke.RestartedAtAnnotationKey],
	}
	if to != nil {
		subject.UID = to.GetUID()
	}
	if fn, ok := to.(*v1.Function); ok {
		subject.Revision = fn.Status.LatestRevision
	}
	return subject
}

// StepKey names the step under way, apart from every other of this or any Canary. It is empty if there is none.
func StepKey(c *v1.Canary) string {
	if c.Status.Phase != v1.CanaryProgressing || c.Status.CurrentStep == nil {
		return ""
	}
	return fmt.Sprintf("%s@%d", c.UID, c.Status.CurrentStep.StartTime.UnixMicro())
}

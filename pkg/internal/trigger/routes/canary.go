package routes

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// Canaries is what the reconcilers of Canaries and of HTTPTriggers must agree on.
type Canaries struct {
	byTrigger, byTarget index.Index[*v1.Canary]
}

// NewCanaries indexes a cache of Canaries.
func NewCanaries(indexer cache.Indexer) Canaries {
	return Canaries{
		byTrigger: index.New(indexer, "trigger", func(c *v1.Canary) []string {
			return []string{index.Key(c.Namespace, c.Spec.HTTPTrigger)}
		}),
		byTarget: index.New(indexer, "target", func(c *v1.Canary) []string {
			return []string{target.Key(c.Namespace, c.Spec.From), target.Key(c.Namespace, c.Spec.To)}
		}),
	}
}

// On returns the Canaries that name a trigger.
func (cs Canaries) On(namespace, trigger string) []*v1.Canary {
	return cs.byTrigger.Get(index.Key(namespace, trigger))
}

// Of returns the Canaries that move requests from or to an object.
func (cs Canaries) Of(kind v1.TargetKind, obj metav1.Object) []*v1.Canary {
	return cs.byTarget.Get(target.Key(obj.GetNamespace(), v1.Target{Kind: kind, Name: obj.GetName()}))
}

// Winner returns the Canary that may move a trigger's requests, or nil.
func (cs Canaries) Winner(t *v1.HTTPTrigger) *v1.Canary {
	rivals := slices.DeleteFunc(cs.On(t.Namespace, t.Name), func(c *v1.Canary) bool { return c.DeletionTimestamp != nil })
	if len(rivals) == 0 {
		return nil
	}
	return slices.MinFunc(rivals, index.ByAge)
}

// SubjectOf returns what a Canary is about now, given its new target. A status with another subject is void.
func SubjectOf(c *v1.Canary, to target.Resolved) v1.CanarySubject {
	subject := v1.CanarySubject{
		HTTPTrigger: c.Spec.HTTPTrigger,
		From:        c.Spec.From.Resolved(),
		To:          c.Spec.To.Resolved(),
		RestartedAt: c.Annotations[stoke.RestartedAtAnnotationKey],
	}
	if to.Exists() {
		subject.UID = to.Object().GetUID()
	}
	if to.Function != nil {
		subject.Revision = to.Function.Status.LatestRevision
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

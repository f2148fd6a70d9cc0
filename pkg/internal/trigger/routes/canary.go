package routes

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// Canaries looks up Canaries by trigger and by target. The Canary and HTTPTrigger reconcilers share it, because they must
// agree on which Canary controls a trigger.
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

// Winner returns the Canary that may shift a trigger's requests, or nil. That is the oldest one that is not being
// deleted.
func (cs Canaries) Winner(t *v1.HTTPTrigger) *v1.Canary {
	rivals := slices.DeleteFunc(cs.On(t.Namespace, t.Name), func(c *v1.Canary) bool { return c.DeletionTimestamp != nil })
	if len(rivals) == 0 {
		return nil
	}
	return slices.MinFunc(rivals, index.ByAge)
}

// SubjectOf identifies the rollout that a Canary describes at present: its trigger, its targets, and the revision of the
// new target. Progress that a status records for any other subject no longer counts.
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
		subject.Revision = track.Main(to.Function).Revision()
	}
	return subject
}

// StepKey identifies the step in progress, uniquely among all steps of all Canaries. It is empty if there is no such
// step.
func StepKey(c *v1.Canary) string {
	if c.Status.Phase != v1.CanaryProgressing || c.Status.CurrentStep == nil {
		return ""
	}
	return fmt.Sprintf("%s@%d", c.UID, c.Status.CurrentStep.StartTime.UnixMicro())
}

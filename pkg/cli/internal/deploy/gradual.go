package deploy

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/rollout"
)

// declaredRolloutKey is an annotation on a Function whose stoke.yaml has a rollout.
const declaredRolloutKey = rollout.AnnotationPrefix + "declared-rollout"

// rolloutToKeep returns the rollout setting that a stoke.yaml without one, or --reset, must not drop. Dropping it during a
// gradual release would give the new code all calls. A setting that came from the file goes when the file loses it.
func rolloutToKeep(fn *v1.Function) *v1.Rollout {
	mayBeUnderWay := fn.Status.Rollout.IsUndecided() || fn.Status.ObservedGeneration != fn.Generation
	if !mayBeUnderWay || metav1.HasAnnotation(fn.ObjectMeta, declaredRolloutKey) {
		return nil
	}
	return fn.Spec.Rollout
}

// rememberRolloutSource records whether the stoke.yaml has a rollout, for rolloutToKeep in the next deploy.
func (r *Request) rememberRolloutSource(fn *v1.Function) {
	if delete(fn.Annotations, declaredRolloutKey); r.Settings != nil && r.Settings.Function.Spec.Rollout != nil {
		metav1.SetMetaDataAnnotation(&fn.ObjectMeta, declaredRolloutKey, "true")
	}
}

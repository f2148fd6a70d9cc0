package timetrigger

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/runs"
)

// resolveTarget marks t if its target does not exist or cannot answer, and reports whether gateways know it.
// One that they know is called even if it is broken, so that each run shows as failed.
func (r *reconciler) resolveTarget(t *v1.TimeTrigger) (runs.Target, bool) {
	var resolved runs.Target
	target := t.Spec.Target.Resolved()
	sks, err := r.services.ServerlessServices(t.Namespace).Get(target.Name)
	hasService := err == nil

	if target.Kind == v1.TargetKindServerlessService && hasService {
		t.Status.PropagateServiceStatus(sks)
	} else if fn, err := r.functions.Functions(t.Namespace).Get(target.Name); target.Kind == v1.TargetKindFunction && err == nil {
		t.Status.PropagateFunctionStatus(fn)
		hasService = hasService && metav1.IsControlledBy(sks, fn)
		env, err := r.environments.Environments(t.Namespace).Get(fn.Spec.Environment)
		resolved.IsFission = err == nil && env.Spec.Runtime == v1.RuntimeFission
	} else {
		t.Status.MarkTargetMissing(target)
		return resolved, false
	}
	if hasService {
		resolved.Limits = sks.Status.Limits
	}
	return resolved, resolved.Limits != nil
}

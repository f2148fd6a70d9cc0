package timetrigger

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/reconciler/timetrigger/internal/runs"
)

// resolveTarget marks t if its target does not exist or cannot answer, and reports whether gateways know it.
// One that they know is called even if it is broken, so that each run shows as failed.
func (r *reconciler) resolveTarget(t *v1.TimeTrigger) (runs.Target, bool) {
	target := t.Spec.Target.Resolved()
	sks, err := r.services.ServerlessServices(t.Namespace).Get(target.Name)
	hasService := err == nil

	if target.Kind == v1.TargetKindServerlessService && hasService {
		t.Status.PropagateServiceStatus(sks)
	} else if fn, err := r.functions.Functions(t.Namespace).Get(target.Name); target.Kind == v1.TargetKindFunction && err == nil {
		t.Status.PropagateFunctionStatus(fn)
		hasService = hasService && metav1.IsControlledBy(sks, fn)
	} else {
		t.Status.MarkTargetMissing(target)
		return runs.Target{}, false
	}
	if !hasService || sks.Status.Limits == nil {
		return runs.Target{}, false
	}
	return runs.Target{Limits: sks.Status.Limits, IsFission: sks.Spec.Fission != nil}, true
}

// gateways returns the activator's addresses on the gateways that are ready.
func (r *reconciler) gateways() (addresses []string) {
	for _, gateway := range index.Ready(r.endpoints.Gateways()) {
		addresses = append(addresses, gateway.HostPort(gateway.Port))
	}
	return addresses
}

package timetrigger

import (
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// resolveTarget returns t's target, and records in t's status whether the target can answer calls.
func (r *reconciler) resolveTarget(t *v1.TimeTrigger) target.Resolved {
	resolved := r.targets.Resolve(t.Namespace, t.Spec.Target)
	resolved.Mark(&t.Status)
	return resolved
}

// gateways returns the activator's addresses on the gateways that are ready.
func (r *reconciler) gateways() (addresses []string) {
	for _, gateway := range index.Ready(r.endpoints.Gateways()) {
		addresses = append(addresses, gateway.HostPort(gateway.Port))
	}
	return addresses
}

package function

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/controller"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
)

// recordInputs records an event for each Secret, ConfigMap or Environment whose change replaces the pods. It compares
// with the digests in the status, so it also reports a change that was made while no controller ran.
func (r *reconciler) recordInputs(ctx context.Context, fn *v1.Function, latest *executor.Runnable) {
	// With no pods there is nothing to replace. Recording no digests then means that a change to a Secret that many idle
	// functions share causes no status writes.
	if fn.Status.Pods == 0 {
		fn.Status.Inputs = nil
		return
	}
	if latest == nil {
		return
	}
	inputs := slices.Clone(latest.Inputs)
	if env := latest.Environment; env != nil && latest.Template != "" {
		inputs = append(inputs, v1.Input{Kind: "Environment", Name: env.Name, Digest: latest.Template})
	}
	// After an edit of the spec, a digest may differ only because the function uses other keys of an unchanged object.
	if fn.Status.ObservedGeneration == fn.Generation {
		for _, now := range inputs {
			if slices.ContainsFunc(fn.Status.Inputs, func(was v1.Input) bool { return was.Kind == now.Kind && was.Name == now.Name && was != now }) {
				controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeNormal, eventRefresh, "%s %q has changed, so new pods replace any old ones", now.Kind, now.Name)
				r.refreshes.add(ctx, now.Kind, 1)
			}
		}
	}
	fn.Status.Inputs = inputs
}

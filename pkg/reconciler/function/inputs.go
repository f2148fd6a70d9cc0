package function

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/controller"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
)

// recordInputs names, in an event, each object whose change replaces the pods. It compares with the
// status, so it also names one that changed while no controller ran.
func (r *reconciler) recordInputs(ctx context.Context, fn *v1.Function, latest *executor.Runnable) {
	// With no pod there is nothing to replace, so a Secret that many sleeping functions share costs no write.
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
	// After an edit of the spec, another part of the same object may be in use.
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

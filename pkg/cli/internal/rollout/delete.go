package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
)

// Delete removes a Function and what deploy made for it. The Function goes after its triggers, so a delete
// that was cut short can be repeated.
func (w Writer) Delete(ctx context.Context, fn *v1.Function) error {
	if err := w.releaseRoutes(ctx, fn.Name); err != nil {
		return err
	}
	if err := w.removeSchedules(ctx, fn.Name); err != nil {
		return err
	}
	configMaps := w.Kube.CoreV1().ConfigMaps(w.Namespace)
	code, err := configMaps.List(ctx, partsOf(fn.Name))
	if err != nil {
		return err
	}
	if err := removeAll(ctx, w, w.Stoke.Functions(w.Namespace), []v1.Function{*fn}, always[*v1.Function]); err != nil {
		return err
	}
	if err := removeAll(ctx, w, configMaps, code.Items, always[*corev1.ConfigMap]); err != nil {
		return err
	}
	if err := w.removeUnusedEnvironments(ctx); err != nil {
		return err
	}
	return w.tellOfLeftovers(ctx, fn.Name)
}

// releaseRoutes deletes a function's routes, except one that has been pointed at another function, as
// after a canary. That is no longer deploy's.
func (w Writer) releaseRoutes(ctx context.Context, function string) error {
	client := w.Stoke.HTTPTriggers(w.Namespace)
	list, err := client.List(ctx, partsOf(function))
	if err != nil {
		return err
	}
	for _, route := range list.Items {
		if !slices.ContainsFunc(route.Spec.Targets, func(t v1.WeightedTarget) bool { return !kube.IsFunction(t.Target, function) }) {
			continue
		}
		_, _, err := put(ctx, client, &route, func(have *v1.HTTPTrigger) error {
			delete(have.Labels, managedByKey)
			delete(have.Labels, stoke.FunctionLabelKey)
			have.OwnerReferences = nil
			return nil
		})
		if err != nil {
			return err
		}
		w.Progress.Printf("Kept the HTTPTrigger %s, which has other targets", route.Name)
	}
	return w.removeRoutes(ctx, function, always[*v1.HTTPTrigger])
}

// removeUnusedEnvironments frees their warm pods. It spares one whose spec someone has edited.
func (w Writer) removeUnusedEnvironments(ctx context.Context) error {
	client := w.Stoke.Environments(w.Namespace)
	environments, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	functions, err := w.Stoke.Functions(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return removeAll(ctx, w, client, environments.Items, func(env *v1.Environment) bool {
		isUsed := slices.ContainsFunc(functions.Items, func(fn v1.Function) bool { return fn.Spec.Environment == env.Name })
		return IsOurs(env) && env.Generation <= 1 && !isUsed
	})
}

func (w Writer) tellOfLeftovers(ctx context.Context, function string) error {
	routes, err := w.Routes(ctx, function)
	if err != nil {
		return err
	}
	for _, route := range routes {
		w.Progress.Printf("The HTTPTrigger %s still names %s; edit or delete it with kubectl", route.Name, function)
	}
	schedules, err := w.Schedules(ctx, function)
	for _, schedule := range schedules {
		w.Progress.Printf("The TimeTrigger %s still names %s; edit or delete it with kubectl", schedule.Name, function)
	}
	return err
}

package rollout

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/child"
)

// Delete removes a Function and what deploy made for it. The Function goes after its triggers, so a delete
// that was cut short can be repeated.
func (w Writer) Delete(ctx context.Context, fn *v1.Function) error {
	history, err := History(ctx, w.Client, fn)
	if err != nil {
		return err
	}
	if err := w.releaseApplied(ctx, fn.Name); err != nil {
		return err
	}
	if err := w.removeRoutes(ctx, fn.Name, nil); err != nil {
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
	if err := w.removeUnusedEnvironments(ctx, environmentsOf(history, always).Insert(fn.Spec.Environment)); err != nil {
		return err
	}
	return w.tellOfLeftovers(ctx, fn.Name)
}

// releaseApplied spares what deploy made and a manifest has since taken over, which the Function still owns.
func (w Writer) releaseApplied(ctx context.Context, function string) error {
	const why = "belongs to a manifest"
	applied := partsManagedBy(managedByManifest, function)
	routes, schedules, configMaps := w.Stoke.HTTPTriggers(w.Namespace), w.Stoke.TimeTriggers(w.Namespace), w.Kube.CoreV1().ConfigMaps(w.Namespace)
	routeList, routeErr := routes.List(ctx, applied)
	scheduleList, scheduleErr := schedules.List(ctx, applied)
	codeList, codeErr := configMaps.List(ctx, applied)
	if err := cmp.Or(routeErr, scheduleErr, codeErr); err != nil {
		return err
	}
	return cmp.Or(
		releaseAll(ctx, w, routes, routeList.Items, always[*v1.HTTPTrigger], why),
		releaseAll(ctx, w, schedules, scheduleList.Items, always[*v1.TimeTrigger], why),
		releaseAll(ctx, w, configMaps, codeList.Items, always[*corev1.ConfigMap], why),
	)
}

// removeUnusedEnvironments frees the warm pods of those named. It spares one whose spec someone has edited.
func (w Writer) removeUnusedEnvironments(ctx context.Context, names sets.Set[string]) error {
	functions, err := w.Stoke.Functions(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, fn := range functions.Items {
		if names.Delete(fn.Spec.Environment).Len() == 0 {
			return nil
		}
		history, err := History(ctx, w.Client, &fn)
		if err != nil {
			return err
		}
		names = names.Difference(environmentsOf(history, func(r Revision) bool { return r.IsServing }))
	}
	client := w.Stoke.Environments(w.Namespace)
	environments, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return removeAll(ctx, w, client, environments.Items, func(env *v1.Environment) bool {
		return names.Has(env.Name) && IsOurs(env) && env.Generation <= 1
	})
}

func environmentsOf(history []Revision, counts func(Revision) bool) sets.Set[string] {
	names := sets.New[string]()
	for _, revision := range history {
		if revision.Snapshot != nil && counts(revision) {
			names.Insert(revision.Snapshot.Spec.Environment)
		}
	}
	return names
}

func (w Writer) tellOfLeftovers(ctx context.Context, function string) error {
	tell := func(obj child.Object) {
		w.Progress.Printf("The %s %s still names %s; edit or delete it with kubectl", kindOf(obj), obj.GetName(), function)
	}
	routes, routeErr := w.Routes(ctx, function)
	for _, route := range routes {
		tell(&route)
	}
	schedules, scheduleErr := w.Schedules(ctx, function)
	for _, schedule := range schedules {
		tell(&schedule)
	}
	canaries, canaryErr := w.Canaries(ctx, function)
	for _, canary := range canaries {
		tell(&canary)
	}
	return cmp.Or(routeErr, scheduleErr, canaryErr)
}

package rollout

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/triggers"
)

// Delete removes a Function and the objects that deploy made for it. The triggers are deleted before the Function, so a
// delete that was interrupted can be run again.
func (w Writer) Delete(ctx context.Context, fn *v1.Function) error {
	history, err := History(ctx, w.Client, fn)
	if err != nil {
		return err
	}
	if err := w.releaseApplied(ctx, fn.Name); err != nil {
		return err
	}
	for _, kind := range triggers.Kinds {
		if kind.Deployed == nil {
			continue
		}
		if err := w.removeTriggers(ctx, kind, fn.Name, nil, false); err != nil {
			return err
		}
	}
	configMaps := w.Kube.CoreV1().ConfigMaps(w.Namespace)
	code, err := configMaps.List(ctx, partsOf(fn.Name))
	if err != nil {
		return err
	}
	if err := w.remove(ctx, w.Stoke.Functions(w.Namespace), fn); err != nil {
		return err
	}
	for _, cm := range code.Items {
		if err := w.remove(ctx, configMaps, &cm); err != nil {
			return err
		}
	}
	if err := w.removeUnusedEnvironments(ctx, environmentsOf(history, func(Revision) bool { return true }).Insert(fn.Spec.Environment)); err != nil {
		return err
	}
	return w.tellOfLeftovers(ctx, fn.Name)
}

// releaseApplied detaches the objects that deploy made and a manifest has since taken over. The Function still owns them,
// so Kubernetes would otherwise delete them along with it.
func (w Writer) releaseApplied(ctx context.Context, function string) error {
	const why = "belongs to a manifest"
	applied := partsManagedBy(managedByManifest, function)
	for _, kind := range triggers.Kinds {
		if kind.Deployed == nil {
			continue
		}
		client := kind.API(w.Client)
		objects, err := client.List(ctx, applied)
		if err != nil {
			return err
		}
		for _, obj := range objects {
			if err := release(ctx, w, client, obj, why); err != nil {
				return err
			}
		}
	}
	configMaps := w.Kube.CoreV1().ConfigMaps(w.Namespace)
	code, err := configMaps.List(ctx, applied)
	if err != nil {
		return err
	}
	for _, cm := range code.Items {
		if err := release(ctx, w, configMaps, &cm, why); err != nil {
			return err
		}
	}
	return nil
}

// removeUnusedEnvironments deletes each named Environment that no Function or serving revision uses, to free its warm pods.
// It keeps an Environment that deploy did not make, or whose spec someone has edited.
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
	for _, env := range environments.Items {
		if names.Has(env.Name) && isDeploysOwn(&env) {
			if err := w.remove(ctx, client, &env); err != nil {
				return err
			}
		}
	}
	return nil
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

// tellOfLeftovers tells the user which objects still refer to the deleted function. If a kind cannot be listed, it
// continues with the other kinds and returns the first such error.
func (w Writer) tellOfLeftovers(ctx context.Context, function string) (firstErr error) {
	for _, kind := range triggers.Kinds {
		objects, err := kind.Naming(ctx, w.Client, function)
		firstErr = cmp.Or(firstErr, err)
		for _, obj := range objects {
			w.Progress.Printf("The %s %s still names %s; edit or delete it with kubectl", kindOf(obj), obj.GetName(), function)
		}
	}
	return firstErr
}

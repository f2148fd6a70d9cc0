package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/cli/internal/triggers"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// TryRoutes finds a new route that would be refused, before it has replaced one that works. Only the controller
// sees other namespaces' routes, so each is tried as a trigger of its own.
func (w Writer) TryRoutes(ctx context.Context, fn *v1.Function, t Triggers, patience time.Duration) error {
	wanted := triggers.Items[v1.HTTPTrigger](t.Wanted[triggers.Routes])
	if len(wanted) == 0 {
		return nil
	}
	existing, err := w.Stoke.HTTPTriggers(w.Namespace).List(ctx, partsOf(fn.Name))
	if err != nil || len(existing.Items) == 0 {
		return err
	}
	for _, route := range wanted {
		// It would lose to the function's own trigger, which it is to replace.
		if slices.ContainsFunc(existing.Items, func(have v1.HTTPTrigger) bool { return routes.Shape(&have.Spec) == routes.Shape(&route.Spec) }) {
			continue
		}
		if err := w.tryRoute(ctx, fn, &route.Spec, patience); err != nil {
			return err
		}
	}
	return nil
}

func (w Writer) tryRoute(ctx context.Context, fn *v1.Function, route *v1.HTTPTriggerSpec, patience time.Duration) (err error) {
	client := w.Stoke.HTTPTriggers(w.Namespace)
	trial := &v1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{GenerateName: "trial-"}, Spec: *route}
	// One that is left behind then goes with the function, or at the next change of its routes.
	markPart(trial, fn)
	if trial, err = client.Create(ctx, trial, metav1.CreateOptions{}); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, ignoreMissing(client.Delete(context.WithoutCancel(ctx), trial.Name, metav1.DeleteOptions{})))
	}()

	judged, err := await(ctx, w, client, trial, patience)
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%s is ready, but the controller has not judged the route %s, so its routes are unchanged; deploy again", fn.Name, manifest.FormatRoute(route))
	}
	if admitted := judged.Status.GetCondition(v1.HTTPTriggerConditionAdmitted); err == nil && admitted.IsFalse() {
		return fmt.Errorf("%s is ready, and keeps its routes, because it cannot have %s: %s", fn.Name, manifest.FormatRoute(route), admitted.Message)
	}
	return err
}

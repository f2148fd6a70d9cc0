package runs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/rollout"
)

// Schedules returns the TimeTriggers that have the name, or that call the function of that name. It is an error if there
// is none.
func Schedules(ctx context.Context, client *kube.Client, name string) ([]v1.TimeTrigger, error) {
	list, err := client.Stoke.TimeTriggers(client.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	schedules := slices.DeleteFunc(list.Items, func(t v1.TimeTrigger) bool { return t.Name != name && !kube.IsFunction(t.Spec.Target, name) })
	if len(schedules) > 0 {
		return schedules, nil
	}

	const noSchedule = "the function %s has no schedule, and so no runs; %s, or call it once with %s"
	switch fn, err := client.Stoke.Functions(client.Namespace).Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the namespace %q has no function or TimeTrigger %q; see %s", client.Namespace, name, client.Scope.ListEverywhere())
	case err != nil:
		return nil, err
	default:
		return nil, fmt.Errorf(noSchedule, name, howToSchedule(fn), client.Scope.Command("stoke invoke", name))
	}
}

func howToSchedule(fn *v1.Function) string {
	switch {
	case rollout.IsDeclared(fn):
		return "add a TimeTrigger to its stoke.yaml and deploy it again"
	case rollout.IsOurs(fn):
		return "deploy it again with a schedule such as --schedule '0 9 * * *'"
	default:
		return "apply a TimeTrigger that has it as the target"
	}
}

// Choose returns the one of a name's Schedules that a manual run is meant for. Among a function's several schedules, that
// is the one named like the function, since each of the others can be chosen by its own name.
func Choose(scope kube.Scope, name string, schedules []v1.TimeTrigger) (*v1.TimeTrigger, error) {
	var others []string
	var namesake *v1.TimeTrigger
	for i := range schedules {
		switch t := &schedules[i]; {
		case len(schedules) == 1 || t.Name == name && kube.IsFunction(t.Spec.Target, name):
			return t, nil
		case t.Name == name:
			namesake = t
		default:
			others = append(others, t.Name)
		}
	}
	example := scope.Command("stoke runs", others[0], "--now")
	if namesake != nil {
		return nil, fmt.Errorf("%s is both a function and a TimeTrigger that calls %s; name one of the function's own schedules, as in %s", name, namesake.Spec.Target.Name, example)
	}
	return nil, fmt.Errorf("the function %s has the schedules %s; name the one to run, as in %s", name, strings.Join(others, ", "), example)
}

package rollout

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/child"
)

// Triggers say what calls a function. Those of a kind that is not replaced are left as they are.
type Triggers struct {
	Routes         []*v1.HTTPTrigger
	ReplacesRoutes bool

	Schedule         *v1.TimeTrigger
	ReplacesSchedule bool

	// Reset also drops what kubectl has set on them, and Force takes over others' of the same name.
	Reset, Force bool
}

// CheckTriggers finds, before anything is written, a name that is taken.
func (w Writer) CheckTriggers(ctx context.Context, function string, t Triggers) error {
	if t.Force {
		return nil
	}
	routes, err := w.nameRoutes(ctx, function, t.Routes)
	if err != nil {
		return err
	}
	for _, route := range routes {
		if err := checkFree(ctx, w.Stoke.HTTPTriggers(w.Namespace), route.Name, function, "leave it be with --no-route"); err != nil {
			return err
		}
	}
	if t.Schedule == nil {
		return nil
	}
	return checkFree(ctx, w.Stoke.TimeTriggers(w.Namespace), t.Schedule.Name, function, "leave out --schedule")
}

func checkFree[T child.Object](ctx context.Context, client api[T], name, function, instead string) error {
	have, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil || isPartOf(have, function) {
		return ignoreMissing(err)
	}
	return fmt.Errorf("the %s %q was not made by stoke deploy for the function %s; %s, or take it over with --force", kindOf(have), name, function, instead)
}

// PutTriggers writes the new ones before it deletes the old.
func (w Writer) PutTriggers(ctx context.Context, fn *v1.Function, t Triggers) error {
	// A build or a rollout may have taken minutes since the first check.
	if err := w.CheckTriggers(ctx, fn.Name, t); err != nil {
		return err
	}
	if t.ReplacesRoutes {
		if err := w.putRoutes(ctx, fn, t); err != nil {
			return err
		}
	}
	if !t.ReplacesSchedule {
		return nil
	}
	if t.Schedule == nil {
		return w.removeSchedules(ctx, fn.Name)
	}
	want := t.Schedule.Spec
	return putTrigger(ctx, w, w.Stoke.TimeTriggers(w.Namespace), t.Schedule, "the schedule "+want.Schedule+" "+want.TimeZone, func(have *v1.TimeTrigger) {
		if t.Reset || !isPartOf(have, fn.Name) {
			have.Spec = want
		}
		have.Spec.Schedule, have.Spec.TimeZone = want.Schedule, cmp.Or(want.TimeZone, have.Spec.TimeZone)
		markPart(have, fn)
	})
}

// putTrigger is put, and tells the user of a write.
func putTrigger[T child.Object](ctx context.Context, w Writer, client api[T], fresh T, summary string, edit func(T)) error {
	var verb string
	_, isChanged, err := put(ctx, client, fresh, func(have T) error {
		if verb = "Updated"; have.GetUID() == "" {
			verb = "Created"
		}
		edit(have)
		return nil
	})
	if isChanged && err == nil {
		w.Progress.Printf("%s the %s %s, with %s", verb, kindOf(fresh), fresh.GetName(), summary)
	}
	return err
}

func (w Writer) removeSchedules(ctx context.Context, function string) error {
	client := w.Stoke.TimeTriggers(w.Namespace)
	list, err := client.List(ctx, partsOf(function))
	if err != nil {
		return err
	}
	return removeAll(ctx, w, client, list.Items, always[*v1.TimeTrigger])
}

func always[T any](T) bool { return true }

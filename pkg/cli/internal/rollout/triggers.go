package rollout

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/triggers"
)

// Triggers describes the triggers that a deploy wants a function to have.
type Triggers struct {
	// Wanted has an entry, which may be empty, for each kind whose objects are to be replaced. Other kinds are left as they are.
	Wanted map[*triggers.Kind][]triggers.Object

	// IsDeclared says that Wanted comes from a stoke.yaml. Its objects then have their final names and whole specs.
	IsDeclared bool

	// Reset also drops what kubectl has set on the objects. Force takes over objects of the same name that deploy did not make.
	Reset, Force bool
}

// CheckTriggers returns an error if a wanted trigger's name belongs to an object that deploy did not make for this
// function. It writes nothing.
func (w Writer) CheckTriggers(ctx context.Context, function string, t Triggers) error {
	if t.Force {
		return nil
	}
	for _, kind := range triggers.Kinds {
		named, err := w.nameTriggers(ctx, kind, function, t)
		if err != nil {
			return err
		}
		for _, want := range named {
			have, err := kind.API(w.Client).Get(ctx, want.GetName(), metav1.GetOptions{})
			if ignoreMissing(err) != nil {
				return err
			} else if err == nil && !isPartOf(have, function) {
				instead := kind.Deployed.HowToSkip
				if t.IsDeclared {
					instead = "give it another name in stoke.yaml"
				}
				return fmt.Errorf("the %s %q was not made by stoke deploy for the function %s; %s, or take it over with --force",
					kindOf(have), have.GetName(), function, instead)
			}
		}
	}
	return nil
}

// nameTriggers returns the wanted objects under the names that they are to have. Only a route's name depends on what exists.
func (w Writer) nameTriggers(ctx context.Context, kind *triggers.Kind, function string, t Triggers) ([]triggers.Object, error) {
	if kind == triggers.Routes && !t.IsDeclared {
		return w.nameRoutes(ctx, function, t.Wanted[kind])
	}
	return t.Wanted[kind], nil
}

// PutTriggers writes the new objects of each kind before it deletes the old ones.
func (w Writer) PutTriggers(ctx context.Context, fn *v1.Function, t Triggers) error {
	// A build or a rollout may have taken minutes since the first check.
	if err := w.CheckTriggers(ctx, fn.Name, t); err != nil {
		return err
	}
	for _, kind := range triggers.Kinds {
		if _, isReplaced := t.Wanted[kind]; !isReplaced {
			continue
		}
		named, err := w.nameTriggers(ctx, kind, fn.Name, t)
		if err != nil {
			return err
		}
		for _, want := range named {
			if err := w.putTrigger(ctx, kind, fn, want, t); err != nil {
				return err
			}
		}
		if len(named) > 0 && !kind.Deployed.FlagsListAll && !t.IsDeclared {
			continue
		}
		if err := w.removeTriggers(ctx, kind, fn.Name, named, t.IsDeclared); err != nil {
			return err
		}
	}
	return nil
}

// putTrigger creates or updates one object, and tells the user if that changed anything.
func (w Writer) putTrigger(ctx context.Context, kind *triggers.Kind, fn *v1.Function, want triggers.Object, t Triggers) error {
	var verb string
	_, isChanged, err := put(ctx, kind.API(w.Client), want, func(have triggers.Object) error {
		if verb = "Updated"; have.GetUID() == "" {
			verb = "Created"
		}
		if t.IsDeclared {
			declare(have, want)
		} else {
			kind.Deployed.Update(have, want, t.Reset || !isPartOf(have, fn.Name))
		}
		markPart(have, fn)
		return nil
	})
	if isChanged && err == nil {
		w.Progress.Printf("%s the %s %s, with %s", verb, kindOf(want), want.GetName(), kind.Deployed.Summary(want))
	}
	return err
}

// removeTriggers deletes the triggers of a kind that deploy made for a function, except those in keep. A trigger that also
// targets another function, as it may after a canary, is not deleted but released from deploy's management.
// But if fromFile is set, one that a stoke.yaml made has been removed from that file, and is deleted whatever its targets.
func (w Writer) removeTriggers(ctx context.Context, kind *triggers.Kind, function string, keep []triggers.Object, fromFile bool) error {
	client := kind.API(w.Client)
	parts, err := w.TriggersOf(ctx, kind, function)
	if err != nil {
		return err
	}
	var doomed []triggers.Object
	for _, obj := range parts {
		switch {
		case slices.ContainsFunc(keep, func(kept triggers.Object) bool { return kept.GetName() == obj.GetName() }):
		case kind.HasOtherTargets(obj, function) && (!fromFile || !IsDeclared(obj)):
			if err := release(ctx, w, client, obj, "has other targets"); err != nil {
				return err
			}
		default:
			doomed = append(doomed, obj)
		}
	}
	for _, obj := range doomed {
		if err := w.remove(ctx, client, obj); err != nil {
			return err
		}
	}
	return nil
}

// TriggersOf returns the objects of a kind that deploy has made for a function.
func (w Writer) TriggersOf(ctx context.Context, kind *triggers.Kind, function string) ([]triggers.Object, error) {
	return kind.API(w.Client).List(ctx, partsOf(function))
}

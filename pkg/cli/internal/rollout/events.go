package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/triggers"
)

// PutEvents writes the wanted EventTriggers, and waits until each is Ready. It deletes none, so a wrong address or password fails the
// deploy that brings it, and leaves the triggers that it was to replace.
func (w Writer) PutEvents(ctx context.Context, fn *v1.Function, t Triggers, patience time.Duration) error {
	if len(t.Wanted[triggers.Events]) == 0 {
		return nil
	}
	if err := w.CheckTriggers(ctx, fn.Name, t); err != nil {
		return err
	}
	for _, want := range t.Wanted[triggers.Events] {
		if err := w.putTrigger(ctx, triggers.Events, fn, want, t); err != nil {
			return err
		}
	}
	return w.AwaitEvents(ctx, fn, t, patience)
}

// AwaitEvents waits until each wanted EventTrigger is Ready, unless it is suspended.
func (w Writer) AwaitEvents(ctx context.Context, fn *v1.Function, t Triggers, patience time.Duration) error {
	client := w.Stoke.EventTriggers(w.Namespace)
	for _, want := range t.Wanted[triggers.Events] {
		written, err := client.Get(ctx, want.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		} else if written.Spec.Suspend {
			continue
		}
		last, err := await(ctx, w, client, written, patience, func(now *v1.EventTrigger, _ time.Duration) state {
			return state{ready: v1.Readiness(now), isReplaced: now.Generation != written.Generation}
		})
		if err != nil && !errors.Is(err, errTimeout) {
			return err
		}
		if ready := v1.Readiness(last); !ready.IsTrue() {
			return fmt.Errorf("%s is ready, but its EventTrigger %s is not: %s; the trigger keeps trying, and %s shows how it is doing",
				fn.Name, last.Name, ready.Message, w.Scope.Command("stoke describe", fn.Name))
		}
	}
	return nil
}

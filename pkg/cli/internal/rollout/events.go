package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/triggers"
)

// AwaitEvents waits until each EventTrigger that deploy has made for a function is Ready, so that a wrong address or password
// fails the deploy that brings it.
func (w Writer) AwaitEvents(ctx context.Context, fn *v1.Function, patience time.Duration) error {
	parts, err := w.TriggersOf(ctx, triggers.Events, fn.Name)
	for _, written := range triggers.Items[v1.EventTrigger](parts) {
		if written.Spec.Suspend {
			continue
		}
		t, err := await(ctx, w, w.Stoke.EventTriggers(w.Namespace), &written, patience, func(t *v1.EventTrigger, _ time.Duration) state {
			return state{ready: v1.Readiness(t), isReplaced: t.Generation != written.Generation}
		})
		if err != nil && !errors.Is(err, errTimeout) {
			return err
		}
		if ready := v1.Readiness(t); !ready.IsTrue() {
			return fmt.Errorf("%s is ready, but its EventTrigger %s is not: %s; the trigger keeps trying, and %s shows how it is doing",
				fn.Name, t.Name, ready.Message, w.Scope.Command("stoke describe", fn.Name))
		}
	}
	return err
}

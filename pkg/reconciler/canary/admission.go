package canary

import (
	"context"
	"fmt"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// admit reports whether c may shift the requests of its HTTPTrigger. If it may not, a rollout in progress is reset to
// Pending.
func (r *reconciler) admit(ctx context.Context, c *v1.Canary) bool {
	refuse := func(reason, message string) {
		if !hasEnded(c) {
			c.Status.MarkPending()
		}
		c.Status.MarkNotAdmitted(reason, message)
	}
	if config.Admit(ctx, c, refuse) != config.Admitted {
		return false
	}
	t, err := r.triggers.HTTPTriggers(c.Namespace).Get(c.Spec.HTTPTrigger)
	if err != nil {
		refuse(v1.ReasonTriggerMissing, fmt.Sprintf("HTTPTrigger %q does not exist", c.Spec.HTTPTrigger))
		return false
	}

	from, to := routes.ShareOf(t.Spec.Targets, c.Spec.From), routes.ShareOf(t.Spec.Targets, c.Spec.To)
	winner, admitted := r.canaries.Winner(t), t.Status.GetCondition(v1.HTTPTriggerConditionAdmitted)
	switch {
	case winner != nil && winner.UID != c.UID:
		refuse(v1.ReasonTriggerTaken, fmt.Sprintf("the older Canary %q has HTTPTrigger %q; this one starts once that is deleted", winner.Name, t.Name))
	case t.Status.Route == nil && admitted.IsFalse():
		refuse(v1.ReasonTriggerNotServed, fmt.Sprintf("HTTPTrigger %q is not served: %s", t.Name, admitted.Message))
	case from == 0 && to == 0:
		refuse(v1.ReasonTriggerMismatch, fmt.Sprintf("HTTPTrigger %q sends no requests to %s", t.Name, describe(c.Spec.From)))
	case from == 0 && c.Status.Phase != v1.CanarySucceeded:
		refuse(v1.ReasonTriggerMismatch, fmt.Sprintf("HTTPTrigger %q points at %s already, so this Canary does nothing", t.Name, describe(c.Spec.To)))
	default:
		c.Status.MarkAdmitted()
		return true
	}
	return false
}

// checkTargets reports whether the rollout may go forward, and otherwise marks why not. The old target need not be
// ready, since the rollout may be meant to replace a broken one.
func (r *reconciler) checkTargets(c *v1.Canary, to target.Resolved) bool {
	switch {
	case !r.targets.Resolve(c.Namespace, c.Spec.From).Exists():
		c.Status.MarkBlocked(v1.ReasonTargetMissing, describe(c.Spec.From)+" does not exist")
	case !to.Exists():
		c.Status.MarkBlocked(v1.ReasonTargetMissing, describe(c.Spec.To)+" does not exist")
	case !to.IsReady():
		c.Status.PropagateTargetStatus(to.Object())
	default:
		return true
	}
	return false
}

func describe(t v1.Target) string { return fmt.Sprintf("%s %q", t.Resolved().Kind, t.Name) }

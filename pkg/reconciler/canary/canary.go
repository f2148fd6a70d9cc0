package canary

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/clientset/versioned"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/report"
	"stoke.dev/stoke/pkg/internal/trigger/judge"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// The reasons of events.
const (
	eventStepStarted = "StepStarted"
	eventSucceeded   = "Succeeded"
	eventRolledBack  = "RolledBack"
	eventReset       = "Reset"
)

type reconciler struct {
	client    versioned.Interface
	clock     clock.PassiveClock
	counts    judge.Counts
	canaries  routes.Canaries
	targets   target.Resolver
	triggers  listers.HTTPTriggerLister
	endpoints index.Endpoints
}

// ReconcileKind implements the generated reconciler's interface.
func (r *reconciler) ReconcileKind(ctx context.Context, c *v1.Canary) pkgreconciler.Event {
	var event pkgreconciler.Event
	hadRequests := c.Status.Weight > 0
	if isStored, err := report.Status(ctx, r.client.StokeV1().Canaries(c.Namespace), c, func() { event = r.advance(ctx, c) }); !isStored {
		return err
	}
	if event == nil && hadRequests && r.isWithheld(c) {
		event = pkgreconciler.NewEvent(corev1.EventTypeNormal, eventReset, "The rollout will start again; until then %q gets no requests", c.Spec.To.Name)
	}
	// A pass that returns an event has also written the status. That write enqueues the Canary, so it needs no requeue.
	if event == nil && c.Status.Phase == v1.CanaryProgressing {
		return controller.NewRequeueAfter(judge.Interval)
	}
	return event
}

// advance moves the rollout forward in c's status. It returns the event that reports the change, if there is one.
func (r *reconciler) advance(ctx context.Context, c *v1.Canary) pkgreconciler.Event {
	to := r.targets.Resolve(c.Namespace, c.Spec.To)
	if subject := routes.SubjectOf(c, to); subject != c.Status.Subject {
		c.Status.Subject = subject
		c.Status.MarkPending()
	}
	switch {
	case !r.admit(ctx, c) || hasEnded(c):
		return nil
	case routes.StepKey(c) != "":
		return r.judgeStep(c, to)
	case r.checkTargets(c, to):
		return r.startStep(c, "")
	default:
		return nil
	}
}

func hasEnded(c *v1.Canary) bool {
	return c.Status.Phase == v1.CanarySucceeded || c.Status.Phase == v1.CanaryFailed
}

// isWithheld reports whether the new target gets no requests until a rollout starts.
func (r *reconciler) isWithheld(c *v1.Canary) bool {
	return c.Status.Phase == v1.CanaryPending && c.Status.GetCondition(v1.CanaryConditionAdmitted).IsTrue() &&
		r.targets.Resolve(c.Namespace, c.Spec.From).Exists()
}

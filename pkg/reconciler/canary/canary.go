package canary

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/clientset/versioned"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// judgeInterval is how often a step is judged. Judging reads only memory, and makes no API call.
const judgeInterval = time.Second

// The reasons of events.
const (
	eventStepStarted = "StepStarted"
	eventSucceeded   = "Succeeded"
	eventRolledBack  = "RolledBack"
	eventReset       = "Reset"
)

type counts interface {
	Outcomes(step string) (demand.Outcomes, sets.Set[string])
}

type reconciler struct {
	client    versioned.Interface
	clock     clock.PassiveClock
	counts    counts
	canaries  routes.Canaries
	targets   target.Resolver
	triggers  listers.HTTPTriggerLister
	endpoints index.Endpoints
}

// ReconcileKind implements the generated reconciler's interface. It writes the status itself: the generated
// code overwrites after a conflict, so a pass on a stale cache could repeat a step or undo a rollback.
func (r *reconciler) ReconcileKind(ctx context.Context, c *v1.Canary) pkgreconciler.Event {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()

	before := c.DeepCopy()
	pkgreconciler.PreProcessReconcile(ctx, c)
	event := r.advance(ctx, c)
	pkgreconciler.PostProcessReconcile(ctx, c, before)
	if event == nil && before.Status.Weight > 0 && r.isWithheld(c) {
		event = pkgreconciler.NewEvent(corev1.EventTypeNormal, eventReset, "The rollout will start again; until then %q gets no requests", c.Spec.To.Name)
	}

	if !equality.Semantic.DeepEqual(before.Status, c.Status) {
		_, err := r.client.StokeV1().Canaries(c.Namespace).UpdateStatus(ctx, c, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			// This pass saw a stale Canary. The informer will deliver the change, which starts another pass.
			return nil
		} else if err != nil {
			return fmt.Errorf("updating the status: %w", err)
		}
	}
	// A pass that returns an event has also written the status. That write enqueues the Canary, so it needs no requeue.
	if event == nil && c.Status.Phase == v1.CanaryProgressing {
		return controller.NewRequeueAfter(judgeInterval)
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

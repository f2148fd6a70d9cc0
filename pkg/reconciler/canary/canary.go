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
	"knative.dev/pkg/apis"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/clientset/versioned"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/demand"
	"stoke.dev/stoke/pkg/internal/index"
	"stoke.dev/stoke/pkg/internal/routes"
)

const (
	// judgeInterval is how often a step is judged, which costs no API call.
	judgeInterval = time.Second

	// figuresInterval is the least time between status writes that only bring the figures up to date.
	figuresInterval = 5 * time.Second
)

// The reasons of conditions, besides a verdict's, and of events.
const (
	reasonTriggerMissing   = "TriggerMissing"
	reasonTriggerNotServed = "TriggerNotServed"
	reasonTriggerMismatch  = "TriggerMismatch"
	reasonTriggerTaken     = "TriggerTaken"
	reasonTargetMissing    = "TargetMissing"

	reasonStepStarted = "StepStarted"
	reasonSucceeded   = "Succeeded"
	reasonRolledBack  = "RolledBack"
	reasonReset       = "Reset"
)

type counts interface {
	Outcomes(step string) (demand.Outcomes, sets.Set[string])
}

type reconciler struct {
	client    versioned.Interface
	clock     clock.PassiveClock
	counts    counts
	canaries  routes.Canaries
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
	if event == nil && before.Status.Weight > 0 && c.Status.Phase == v1.CanaryPending {
		event = pkgreconciler.NewEvent(corev1.EventTypeNormal, reasonReset, "The rollout will start again; until then %q gets no requests", c.Spec.To.Name)
	}

	if !equality.Semantic.DeepEqual(before.Status, c.Status) {
		_, err := r.client.StokeV1().Canaries(c.Namespace).UpdateStatus(ctx, c, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			// The informer is about to bring what this pass did not know.
			return nil
		} else if err != nil {
			return fmt.Errorf("updating the status: %w", err)
		}
	}
	// An event comes with a write, which enqueues the Canary again.
	if event == nil && c.Status.Phase == v1.CanaryProgressing {
		return controller.NewRequeueAfter(judgeInterval)
	}
	return event
}

// advance updates c's status, and returns the event of that, if any.
func (r *reconciler) advance(ctx context.Context, c *v1.Canary) pkgreconciler.Event {
	to := r.canaries.Target(c.Namespace, c.Spec.To)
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

// admit reports whether the trigger's requests are c's to move. If not, a rollout under way is void.
func (r *reconciler) admit(ctx context.Context, c *v1.Canary) bool {
	refuse := func(reason, message string) {
		if !hasEnded(c) {
			c.Status.MarkPending()
		}
		c.Status.MarkNotAdmitted(reason, message)
	}
	if !config.Admit(ctx, c, refuse) {
		return false
	}
	t, err := r.triggers.HTTPTriggers(c.Namespace).Get(c.Spec.HTTPTrigger)
	if err != nil {
		refuse(reasonTriggerMissing, fmt.Sprintf("HTTPTrigger %q does not exist", c.Spec.HTTPTrigger))
		return false
	}

	from, to := routes.ShareOf(t.Spec.Targets, c.Spec.From), routes.ShareOf(t.Spec.Targets, c.Spec.To)
	winner, admitted := r.canaries.Winner(t), t.Status.GetCondition(v1.HTTPTriggerConditionAdmitted)
	switch {
	case winner != nil && winner.UID != c.UID:
		refuse(reasonTriggerTaken, fmt.Sprintf("the older Canary %q has HTTPTrigger %q; this one starts once that is deleted", winner.Name, t.Name))
	case t.Status.Route == nil && admitted.IsFalse():
		refuse(reasonTriggerNotServed, fmt.Sprintf("HTTPTrigger %q is not served: %s", t.Name, admitted.Message))
	case from == 0 && to == 0:
		refuse(reasonTriggerMismatch, fmt.Sprintf("HTTPTrigger %q sends no requests to %s", t.Name, describe(c.Spec.From)))
	case from == 0 && c.Status.Phase != v1.CanarySucceeded:
		refuse(reasonTriggerMismatch, fmt.Sprintf("HTTPTrigger %q points at %s already, so this Canary does nothing", t.Name, describe(c.Spec.To)))
	default:
		c.Status.MarkAdmitted()
		return true
	}
	return false
}

// checkTargets reports whether the rollout may go forward, and otherwise marks why not. The old target need
// not be ready: to be rid of it may be the very point.
func (r *reconciler) checkTargets(c *v1.Canary, to metav1.Object) bool {
	if r.canaries.Target(c.Namespace, c.Spec.From) == nil {
		c.Status.MarkBlocked(reasonTargetMissing, describe(c.Spec.From)+" does not exist")
		return false
	}
	switch to := to.(type) {
	case *v1.Function:
		if to.IsReady() {
			return true
		}
		c.Status.PropagateFunctionStatus(to)
	case *v1.ServerlessService:
		if to.IsReady() {
			return true
		}
		c.Status.PropagateServiceStatus(to)
	default:
		c.Status.MarkBlocked(reasonTargetMissing, describe(c.Spec.To)+" does not exist")
	}
	return false
}

// outageOf says why a target has nothing that could answer, or returns "".
func outageOf(target metav1.Object) string {
	switch target := target.(type) {
	case *v1.Function:
		if target.Status.GetCondition(v1.FunctionConditionServing).IsFalse() {
			return target.Status.GetCondition(apis.ConditionReady).GetMessage()
		}
	case *v1.ServerlessService:
		if healthy := target.Status.GetCondition(v1.ServerlessServiceConditionPodsHealthy); healthy.IsFalse() {
			return healthy.Message
		}
	}
	return ""
}

func describe(target v1.Target) string {
	return fmt.Sprintf("%s %q", target.Resolved().Kind, target.Name)
}

func (r *reconciler) startStep(c *v1.Canary, lastStep string) pkgreconciler.Event {
	c.Status.MarkStepStarted(min(c.Status.Weight+*c.Spec.Step, 100), r.clock.Now())
	v := underWay(&c.Spec)
	c.Status.MarkWaiting(v.reason, v.message)
	return pkgreconciler.NewEvent(corev1.EventTypeNormal, reasonStepStarted, "%q gets %d%% of the requests%s", c.Spec.To.Name, c.Status.Weight, lastStep)
}

func (r *reconciler) judgeStep(c *v1.Canary, to metav1.Object) pkgreconciler.Event {
	now, step := r.clock.Now(), c.Status.Step
	outcomes, heard := r.counts.Outcomes(routes.StepKey(c))
	e := evidence{
		figures:      measure(outcomes, c.Spec.MaxLatency.Or(0)),
		age:          now.Sub(step.StartTime.Time),
		complete:     r.isEveryGateway(heard),
		targetsReady: r.checkTargets(c, to),
		outage:       outageOf(to),
	}
	v := judge(&c.Spec, e)
	if v.decision != hold || e.complete && now.Sub(step.UpdateTime.Time) >= figuresInterval {
		e.record(step, now)
	}

	switch {
	case v.decision == fail:
		message := fmt.Sprintf("at %d%%, %s; %q has the requests again", c.Status.Weight, v.message, c.Spec.From.Name)
		c.Status.MarkFailed(v.reason, message)
		return pkgreconciler.NewEvent(corev1.EventTypeWarning, reasonRolledBack, "%q failed %s", c.Spec.To.Name, message)
	case v.decision == pass && c.Status.Weight < 100:
		return r.startStep(c, ", after "+v.message)
	case v.decision == pass:
		c.Status.MarkSucceeded()
		return pkgreconciler.NewEvent(corev1.EventTypeNormal, reasonSucceeded, "%q has passed the last step, with %s", c.Spec.To.Name, v.message)
	case e.targetsReady:
		c.Status.MarkWaiting(v.reason, v.message)
	}
	return nil
}

func (r *reconciler) isEveryGateway(names sets.Set[string]) bool {
	gateways := index.Ready(r.endpoints.Gateways())
	for _, gateway := range gateways {
		if !names.Has(gateway.TargetRef.Name) {
			return false
		}
	}
	return len(gateways) > 0
}

package canary

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/pkg/apis"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// figuresInterval is the least time between status writes that only bring the figures up to date.
const figuresInterval = 5 * time.Second

func (r *reconciler) startStep(c *v1.Canary, lastStep string) pkgreconciler.Event {
	c.Status.MarkStepStarted(min(c.Status.Weight+*c.Spec.Step, 100), r.clock.Now())
	v := underWay(&c.Spec)
	c.Status.MarkWaiting(v.reason, v.message)
	return pkgreconciler.NewEvent(corev1.EventTypeNormal, eventStepStarted, "%q gets %d%% of the requests%s", c.Spec.To.Name, c.Status.Weight, lastStep)
}

func (r *reconciler) judgeStep(c *v1.Canary, to metav1.Object) pkgreconciler.Event {
	now, step := r.clock.Now(), c.Status.CurrentStep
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
		return pkgreconciler.NewEvent(corev1.EventTypeWarning, eventRolledBack, "%q failed %s", c.Spec.To.Name, message)
	case v.decision == pass && c.Status.Weight < 100:
		return r.startStep(c, ", after "+v.message)
	case v.decision == pass:
		c.Status.MarkSucceeded()
		return pkgreconciler.NewEvent(corev1.EventTypeNormal, eventSucceeded, "%q has passed the last step, with %s", c.Spec.To.Name, v.message)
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

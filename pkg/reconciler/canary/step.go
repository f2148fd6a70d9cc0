package canary

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/trigger/judge"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// figuresInterval is the least time between status writes that only bring the figures up to date.
const figuresInterval = 5 * time.Second

func (r *reconciler) startStep(c *v1.Canary, lastStep string) pkgreconciler.Event {
	c.Status.MarkStepStarted(min(c.Status.Weight+*c.Spec.Step, 100), r.clock.Now())
	v := judge.UnderWay(&c.Spec)
	c.Status.MarkWaiting(v.Reason, v.Message)
	return pkgreconciler.NewEvent(corev1.EventTypeNormal, eventStepStarted, "%q gets %d%% of the requests%s", c.Spec.To.Name, c.Status.Weight, lastStep)
}

func (r *reconciler) judgeStep(c *v1.Canary, to target.Resolved) pkgreconciler.Event {
	now, step := r.clock.Now(), c.Status.CurrentStep
	outcomes, heard := r.counts.Outcomes(routes.StepKey(c))
	e := judge.Evidence{
		Figures:      judge.Measure(outcomes, c.Spec.MaxLatency.Or(0)),
		Age:          now.Sub(step.StartTime.Time),
		Complete:     r.isEveryGateway(heard),
		TargetsReady: r.checkTargets(c, to),
		Outage:       to.Outage(),
	}
	v := judge.Decide(&c.Spec, e)
	if v.Decision != judge.Hold || e.Complete && now.Sub(step.UpdateTime.Time) >= figuresInterval {
		e.Record(step, now)
	}

	switch {
	case v.Decision == judge.Fail:
		message := fmt.Sprintf("at %d%%, %s; %q has the requests again", c.Status.Weight, v.Message, c.Spec.From.Name)
		c.Status.MarkFailed(v.Reason, message)
		return pkgreconciler.NewEvent(corev1.EventTypeWarning, eventRolledBack, "%q failed %s", c.Spec.To.Name, message)
	case v.Decision == judge.Pass && c.Status.Weight < 100:
		return r.startStep(c, ", after "+v.Message)
	case v.Decision == judge.Pass:
		c.Status.MarkSucceeded()
		return pkgreconciler.NewEvent(corev1.EventTypeNormal, eventSucceeded, "%q has passed the last step, with %s", c.Spec.To.Name, v.Message)
	case e.TargetsReady:
		c.Status.MarkWaiting(v.Reason, v.Message)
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

package canary

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/judge"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

func rulesOf(c *v1.Canary) judge.Rules {
	return judge.Rules{StepCriteria: c.Spec.StepCriteria, Subject: c.Spec.To.Name}
}

func (r *reconciler) startStep(c *v1.Canary, lastStep string) pkgreconciler.Event {
	c.Status.MarkStepStarted(min(c.Status.Weight+*c.Spec.Step, 100), r.clock.Now())
	v := judge.UnderWay(rulesOf(c))
	c.Status.MarkWaiting(v.Reason, v.Message)
	return pkgreconciler.NewEvent(corev1.EventTypeNormal, eventStepStarted, "%q gets %d%% of the requests%s", c.Spec.To.Name, c.Status.Weight, lastStep)
}

func (r *reconciler) judgeStep(c *v1.Canary, to target.Resolved) pkgreconciler.Event {
	now, step := r.clock.Now(), c.Status.CurrentStep
	e := judge.Gather(r.counts, r.endpoints, routes.StepKey(c), step, c.Spec.MaxLatency, now)
	e.TargetsReady, e.Outage = r.checkTargets(c, to), to.Outage()
	v := judge.Decide(rulesOf(c), e)
	if v.Decision != judge.Hold || e.Complete && now.Sub(step.UpdateTime.Time) >= judge.RecordInterval {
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

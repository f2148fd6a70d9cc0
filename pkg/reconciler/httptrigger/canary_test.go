package httptrigger

import (
	"testing"

	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

var candidate = rt.Function("candidate", revision("first"))

func revision(name string) rt.Edit {
	return rt.On(func(fn *v1.Function) { fn.Status.LatestRevision = name })
}

// canary is in a step that moves requests of "web" from "hello" to "candidate".
func canary(name string, weight int32, edits ...rt.Edit) *v1.Canary {
	c := &v1.Canary{
		ObjectMeta: rt.Meta("canary", name),
		Spec:       v1.CanarySpec{HTTPTrigger: "web", From: v1.Target{Name: "hello"}, To: v1.Target{Name: "candidate"}},
	}
	c.Status.Subject = routes.SubjectOf(c, target.Resolved{Function: candidate})
	c.Status.MarkStepStarted(weight, rt.Now)
	return rt.With(c, edits...)
}

func movedBy(name, step string) rt.Edit {
	return rt.On(func(t *v1.HTTPTrigger) {
		t.Status.Canary = &v1.RouteCanary{Name: name, Target: "candidate", StepKey: step}
	})
}

func TestCanary(t *testing.T) {
	const step = "canary-rollout@1767225600000000"
	web, rollout := trigger("web"), canary("rollout", 20)
	split := rt.With(web, inForce(function("hello", 80), function("candidate", 20)), movedBy("rollout", step))
	whole := rt.With(web, inForce(function("hello", 0), function("candidate", 100)), movedBy("rollout", ""))
	withdrawn := rt.With(web, movedBy("rollout", ""))
	orphaned := rt.With(whole, inForce(function("candidate", 100)),
		rt.False(v1.HTTPTriggerConditionTargetsReady, v1.ReasonTargetMissing, `Function "hello" does not exist`))
	succeeded := canary("rollout", 100, rt.On(func(c *v1.Canary) { c.Status.MarkSucceeded() }))
	shared := trigger("web", targets(function("hello", 50), function("other", 50)))
	promoted := targets(function("candidate", 100))

	rtesting.TableTest{{
		Name:              "a step sets the weights",
		Objects:           rt.Objects{web, hello, candidate, rollout},
		WantStatusUpdates: rt.Updates(split),
	}, {
		Name:    "steady state",
		Objects: rt.Objects{split, hello, candidate, rollout},
	}, {
		Name:              "other targets keep their shares",
		Objects:           rt.Objects{shared, hello, candidate, rt.Function("other"), rollout},
		WantStatusUpdates: rt.Updates(rt.With(shared, inForce(function("hello", 40), function("other", 50), function("candidate", 10)), movedBy("rollout", step))),
	}, {
		Name:              "success keeps the weight and ends the counting",
		Objects:           rt.Objects{split, hello, candidate, succeeded},
		WantStatusUpdates: rt.Updates(whole),
	}, {
		Name:              "failure returns the requests",
		Objects:           rt.Objects{split, hello, candidate, rt.With(rollout, rt.On(func(c *v1.Canary) { c.Status.MarkFailed("TooSlow", "") }))},
		WantStatusUpdates: rt.Updates(withdrawn),
	}, {
		Name:              "a new revision inherits no weight",
		Objects:           rt.Objects{whole, hello, rt.With(candidate, revision("second")), succeeded},
		WantStatusUpdates: rt.Updates(withdrawn),
	}, {
		Name:    "unless the old target is gone",
		Objects: rt.Objects{orphaned, rt.With(candidate, revision("second")), succeeded},
	}, {
		Name:              "the new target is deleted",
		Objects:           rt.Objects{whole, hello, succeeded},
		WantStatusUpdates: rt.Updates(withdrawn),
	}, {
		Name:              "promotion changes no request's target",
		Objects:           rt.Objects{rt.With(whole, promoted), hello, candidate, succeeded},
		WantStatusUpdates: rt.Updates(trigger("web", promoted)),
	}, {
		Name:              "the Canary is deleted",
		Objects:           rt.Objects{split, hello, candidate},
		WantStatusUpdates: rt.Updates(web),
	}, {
		Name:              "a finalizer holds up its deletion",
		Objects:           rt.Objects{split, hello, candidate, rt.With(rollout, rt.Terminating)},
		WantStatusUpdates: rt.Updates(web),
	}, {
		Name:    "the older of two wins",
		Objects: rt.Objects{split, hello, candidate, rt.With(rollout, rt.Older), canary("newer", 60)},
	}, {
		Name:    "a Canary of another namespace",
		Objects: rt.Objects{web, hello, candidate, rt.With(rollout, rt.In("other"))},
	}}.Test(t, factory)
}

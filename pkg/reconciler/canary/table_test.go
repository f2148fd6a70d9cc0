package canary

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/pkg/controller"
	rtesting "knative.dev/pkg/reconciler/testing"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/trigger/judge"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

var (
	old, next = rt.Function("old"), rt.Function("next", revision("first"))
	web       = trigger("old")
	deadline  = rt.On(func(c *v1.Canary) { c.Spec.ProgressDeadline = "10m" })
	succeeded = rt.On(func(c *v1.Canary) { c.Status.MarkSucceeded() })
)

// reports is a fake collector of gateways' counts, which returns the same counts for every step.
type reports struct {
	outcomes demand.Outcomes
	gateways []string
}

func (r reports) Outcomes(string) (demand.Outcomes, sets.Set[string]) {
	return r.outcomes, sets.New(r.gateways...)
}

func counted(succeeded, failed int64) reports {
	r := reports{gateways: []string{"gateway-1", "gateway-2"}}
	r.outcomes.Succeeded.Add(10*time.Millisecond, succeeded)
	r.outcomes.Failed.Add(10*time.Millisecond, failed)
	return r
}

func factory(r reports) rtesting.Factory {
	return rt.Factory("ns/rollout", func(w *rt.World) controller.Reconciler {
		w.Cache(rt.Activator(2))
		impl := newController(w.Ctx, w.Watcher, w.Clock, r)
		w.Cleanup(impl.WorkQueue().ShutDown)
		return impl.Reconciler
	})
}

func revision(name string) rt.Edit {
	return rt.On(func(fn *v1.Function) { fn.Status.LatestRevision = name })
}

func trigger(target string) *v1.HTTPTrigger {
	return &v1.HTTPTrigger{ObjectMeta: rt.Meta("trigger", "web"), Spec: v1.HTTPTriggerSpec{Targets: []v1.WeightedTarget{{Target: v1.Target{Name: target}}}}}
}

// canary is admitted and pending. It moves the requests of "web" from "old" to "next".
func canary(edits ...rt.Edit) *v1.Canary {
	c := &v1.Canary{
		ObjectMeta: rt.Meta("canary", "rollout"),
		Spec:       v1.CanarySpec{HTTPTrigger: "web", From: v1.Target{Name: "old"}, To: v1.Target{Name: "next"}, Step: new(int32(30))},
	}
	c.SetDefaults(context.Background())
	c.Status.ObservedGeneration = 1
	c.Status.MarkPending()
	c.Status.MarkAdmitted()
	return rt.With(rt.With(c, about(next)), edits...)
}

func about(to metav1.Object) rt.Edit {
	var resolved target.Resolved
	resolved.Function, _ = to.(*v1.Function)
	resolved.Service, _ = to.(*v1.ServerlessService)
	return rt.On(func(c *v1.Canary) { c.Status.Subject = routes.SubjectOf(c, resolved) })
}

func inStep(weight int32, age time.Duration) rt.Edit {
	return rt.On(func(c *v1.Canary) {
		c.Status.MarkStepStarted(weight, rt.Now.Add(-age))
		c.Status.MarkWaiting(v1.ReasonProgressing, `the step needs 1m and 20 requests to "next"`)
	})
}

func showing(requests, errors int64, age time.Duration) rt.Edit {
	return rt.On(func(c *v1.Canary) {
		step := c.Status.CurrentStep
		step.Requests, step.Errors, step.P99, step.UpdateTime = requests, errors, "10ms", metav1.NewTime(rt.Now.Add(-age))
	})
}

func waiting(reason, message string) rt.Edit {
	return rt.Unknown(v1.CanaryConditionRolledOut, reason, message)
}
func blocked(reason, message string) rt.Edit {
	return rt.False(v1.CanaryConditionRolledOut, reason, message)
}
func refused(reason, message string) rt.Edit {
	return rt.False(v1.CanaryConditionAdmitted, reason, message)
}

func failed(reason, message string) rt.Edit {
	return rt.On(func(c *v1.Canary) { c.Status.MarkFailed(reason, message) })
}

var (
	started = []string{`Normal StepStarted "next" gets 30% of the requests`}
	reset   = []string{`Normal Reset The rollout will start again; until then "next" gets no requests`}
)

func TestStart(t *testing.T) {
	loading := rt.With(next, revision("second"), rt.Unknown(v1.FunctionConditionVersionReady, "Loading", "waiting"))
	awaitsLoad := waiting("FunctionNotReady", `Function "next" is not ready: waiting`)
	rolledBack := canary(inStep(30, time.Hour), failed(v1.ReasonTooSlow, "slow"))
	service := rt.Service("next")
	toService := rt.On(func(c *v1.Canary) { c.Spec.To.Kind = v1.TargetKindServerlessService })
	restarted := rt.On(func(c *v1.Canary) { c.Annotations = map[string]string{stoke.RestartedAtAnnotationKey: "now"} })
	recreated := rt.With(next, rt.On(func(fn *v1.Function) { fn.UID = "another" }))

	rtesting.TableTest{{
		Name: "the Canary is gone",
	}, {
		Name:              "first pass",
		Objects:           rt.Objects{canary(rt.NoStatus), web, old, next},
		WantStatusUpdates: rt.Updates(canary(inStep(30, 0))),
		WantEvents:        started,
	}, {
		Name:              "the old target need not be ready",
		Objects:           rt.Objects{canary(), web, rt.With(old, rt.False(v1.FunctionConditionVersionReady, "Crashed", "")), next},
		WantStatusUpdates: rt.Updates(canary(inStep(30, 0))),
		WantEvents:        started,
	}, {
		Name:              "the old target is missing",
		Objects:           rt.Objects{canary(), web, next},
		WantStatusUpdates: rt.Updates(canary(blocked(v1.ReasonTargetMissing, `Function "old" does not exist`))),
	}, {
		Name:              "the new target is deleted",
		Objects:           rt.Objects{canary(inStep(60, 0)), web, old},
		WantStatusUpdates: rt.Updates(canary(about(nil), blocked(v1.ReasonTargetMissing, `Function "next" does not exist`))),
		WantEvents:        reset,
	}, {
		Name:              "it appears",
		Objects:           rt.Objects{canary(about(nil), blocked(v1.ReasonTargetMissing, "")), web, old, next},
		WantStatusUpdates: rt.Updates(canary(inStep(30, 0))),
		WantEvents:        started,
	}, {
		Name:    "success holds",
		Objects: rt.Objects{canary(inStep(100, time.Hour), succeeded), web, old, next},
	}, {
		Name:    "failure holds",
		Objects: rt.Objects{rolledBack, web, old, next},
	}, {
		Name:              "a new revision takes the weight away until it is ready",
		Objects:           rt.Objects{canary(inStep(100, time.Hour), succeeded), web, old, loading},
		WantStatusUpdates: rt.Updates(canary(about(loading), awaitsLoad)),
		WantEvents:        reset,
	}, {
		Name:              "with the old target gone, no event says that it has lost its requests",
		Objects:           rt.Objects{canary(inStep(100, time.Hour), succeeded), web, loading},
		WantStatusUpdates: rt.Updates(canary(about(loading), blocked(v1.ReasonTargetMissing, `Function "old" does not exist`))),
	}, {
		Name:    "nothing is written meanwhile",
		Objects: rt.Objects{canary(about(loading), awaitsLoad), web, old, loading},
	}, {
		Name:              "a recreated target inherits nothing",
		Objects:           rt.Objects{rolledBack, web, old, recreated},
		WantStatusUpdates: rt.Updates(canary(about(recreated), inStep(30, 0))),
		WantEvents:        started,
	}, {
		Name:              "the annotation starts it again",
		Objects:           rt.Objects{rt.With(rolledBack, restarted), web, old, next},
		WantStatusUpdates: rt.Updates(canary(restarted, about(next), inStep(30, 0))),
		WantEvents:        started,
	}, {
		Name:              "an edit names another target, a ServerlessService",
		Objects:           rt.Objects{canary(inStep(90, 0), toService), web, old, service},
		WantStatusUpdates: rt.Updates(canary(toService, about(service), inStep(30, 0))),
		WantEvents:        started,
	}}.Test(t, factory(reports{}))
}

func TestAdmission(t *testing.T) {
	rival := canary(rt.On(func(c *v1.Canary) { c.ObjectMeta = rt.Meta("canary", "senior") }), rt.Older)
	taken := canary(refused(v1.ReasonTriggerTaken, `the older Canary "senior" has HTTPTrigger "web"; this one starts once that is deleted`))
	noStep := rt.On(func(c *v1.Canary) { c.Spec.Step = new(int32(0)) })
	rolledBack := canary(inStep(30, time.Hour), failed(v1.ReasonTooSlow, "slow"))
	noTrigger := refused(v1.ReasonTriggerMissing, `HTTPTrigger "web" does not exist`)

	rtesting.TableTest{{
		Name:              "the trigger is deleted",
		Objects:           rt.Objects{canary(inStep(60, 0)), old, next},
		WantStatusUpdates: rt.Updates(canary(noTrigger)),
	}, {
		Name:              "a result outlives the trigger",
		Objects:           rt.Objects{rt.With(rolledBack, noTrigger), web, old, next},
		WantStatusUpdates: rt.Updates(rolledBack),
	}, {
		Name:              "the trigger points elsewhere",
		Objects:           rt.Objects{canary(), trigger("other"), old, next},
		WantStatusUpdates: rt.Updates(canary(refused(v1.ReasonTriggerMismatch, `HTTPTrigger "web" sends no requests to Function "old"`))),
	}, {
		Name:              "the trigger has no route",
		Objects:           rt.Objects{canary(), rt.With(web, rt.False(v1.HTTPTriggerConditionAdmitted, "HostTaken", "taken")), old, next},
		WantStatusUpdates: rt.Updates(canary(refused(v1.ReasonTriggerNotServed, `HTTPTrigger "web" is not served: taken`))),
	}, {
		Name:    "promotion leaves it Ready, even with the old target gone",
		Objects: rt.Objects{canary(inStep(100, time.Hour), succeeded), trigger("next"), next},
	}, {
		Name:              "promotion before the end",
		Objects:           rt.Objects{canary(inStep(60, 0)), trigger("next"), old, next},
		WantStatusUpdates: rt.Updates(canary(refused(v1.ReasonTriggerMismatch, `HTTPTrigger "web" points at Function "next" already, so this Canary does nothing`))),
	}, {
		Name:              "an older Canary wins",
		Objects:           rt.Objects{canary(rt.NoStatus), rival, web, old, next},
		WantStatusUpdates: rt.Updates(taken),
	}, {
		Name:    "and nothing more is written",
		Objects: rt.Objects{taken, rival, web, old, next},
	}, {
		Name:              "until it is deleted",
		Objects:           rt.Objects{taken, web, old, next},
		WantStatusUpdates: rt.Updates(canary(inStep(30, 0))),
		WantEvents:        started,
	}, {
		Name:              "an invalid spec",
		Objects:           rt.Objects{canary(noStep), web, old, next},
		WantStatusUpdates: rt.Updates(canary(noStep, refused("InvalidSpec", "expected 1 <= 0 <= 100: spec.step"))),
	}, {
		Name:              "the namespace is not allowed",
		Objects:           rt.Objects{canary(), web, old, next},
		OtherTestData:     rt.Before(func(w *rt.World) { w.Watcher.OnChange(rt.Config(config.NamespacesName, "allowed", "other")) }),
		WantStatusUpdates: rt.Updates(canary(refused(v1.ReasonNamespaceNotAllowed, `the namespace "ns" is not among those allowed in config-namespaces`))),
	}}.Test(t, factory(reports{}))
}

func TestStep(t *testing.T) {
	const tooFew = `"next" has had fewer than the 20 requests (minRequests) that a step needs`
	const tooManyErrors = `at 100%, 20 of 40 requests failed, and maxErrorPercent is 5; "old" has the requests again`
	const expired = `at 30%, the step outlasted its progressDeadline of 10m: ` + tooFew + `; "old" has the requests again`
	const down = `at 30%, no pod could start: no Secret; "old" has the requests again`
	due, idle := inStep(30, time.Minute), waiting(v1.ReasonAwaitingRequests, tooFew)
	noSecret := rt.With(next, rt.False(v1.FunctionConditionVersionReady, "SecretMissing", "no Secret"))
	partial := counted(100, 0)
	partial.gateways = partial.gateways[:1]

	for _, test := range []struct {
		name         string
		reports      reports
		to           *v1.Function
		before, want *v1.Canary
		event        string
	}{{
		name: "figures are not written at every pass", reports: counted(9, 0),
		before: canary(inStep(30, time.Minute-1), showing(5, 0, judge.RecordInterval-1)),
	}, {
		name: "but now and then", reports: counted(9, 0),
		before: canary(inStep(30, judge.RecordInterval)),
		want:   canary(inStep(30, judge.RecordInterval), showing(9, 0, 0)),
	}, {
		name: "with no traffic it says why it holds", reports: counted(0, 0),
		before: canary(due),
		want:   canary(due, idle),
	}, {
		name: "and then writes nothing", reports: counted(5, 0),
		before: canary(inStep(30, 24*time.Hour), showing(5, 0, time.Hour), idle),
	}, {
		name: "until its deadline", reports: counted(0, 0),
		before: canary(deadline, inStep(30, 10*time.Minute), idle),
		want:   canary(deadline, inStep(30, 10*time.Minute), failed(v1.ReasonProgressDeadlineExceeded, expired)),
		event:  `Warning RolledBack "next" failed ` + expired,
	}, {
		name: "a good step leads to the next", reports: counted(20, 0),
		before: canary(due),
		want:   canary(inStep(60, 0)),
		event:  `Normal StepStarted "next" gets 60% of the requests, after 20 requests, 0 errors and a p99 of 10ms`,
	}, {
		name: "the last step may be smaller", reports: counted(19, 1),
		before: canary(inStep(90, time.Minute)),
		want:   canary(inStep(100, 0)),
		event:  `Normal StepStarted "next" gets 100% of the requests, after 20 requests, 1 errors and a p99 of 10ms`,
	}, {
		name: "the last step passes", reports: counted(20, 0),
		before: canary(inStep(100, time.Minute)),
		want:   canary(inStep(100, time.Minute), showing(20, 0, 0), succeeded),
		event:  `Normal Succeeded "next" has passed the last step, with 20 requests, 0 errors and a p99 of 10ms`,
	}, {
		name: "the last step fails", reports: counted(20, 20),
		before: canary(inStep(100, time.Second)),
		want:   canary(inStep(100, time.Second), showing(40, 20, 0), failed(v1.ReasonTooManyErrors, tooManyErrors)),
		event:  `Warning RolledBack "next" failed ` + tooManyErrors,
	}, {
		name: "a new leader keeps the step and its figures until it has heard every gateway", reports: partial,
		before: canary(deadline, inStep(60, time.Hour), showing(150, 3, time.Hour)),
		want: canary(deadline, inStep(60, time.Hour), showing(150, 3, time.Hour),
			waiting(v1.ReasonAwaitingGateways, "not every gateway has reported its counts for this step")),
	}, {
		name: "a target that answers but is not ready holds", reports: counted(20, 0), to: noSecret,
		before: canary(due),
		want:   canary(due, showing(20, 0, 0), blocked("SecretMissing", `Function "next" is not ready: no Secret`)),
	}, {
		name: "one that cannot answer fails", reports: counted(0, 0),
		to:     rt.With(noSecret, rt.On(func(fn *v1.Function) { fn.Status.MarkNotServing() })),
		before: canary(due),
		want:   canary(due, failed(v1.ReasonTargetDown, down)),
		event:  `Warning RolledBack "next" failed ` + down,
	}} {
		row := rtesting.TableRow{Name: test.name, Objects: rt.Objects{test.before, web, old, cmp.Or(test.to, next)}}
		if test.want != nil {
			row.WantStatusUpdates = rt.Updates(test.want)
		}
		if test.event != "" {
			row.WantEvents = []string{test.event}
		} else {
			row.WantErr, row.PostConditions = true, rt.Requeued(judge.Interval)
		}
		rtesting.TableTest{row}.Test(t, factory(test.reports))
	}
}

func TestStaleCacheChangesNothing(t *testing.T) {
	rtesting.TableTest{{
		Name:              "a conflict is not overwritten, and has no event",
		Objects:           rt.Objects{canary(inStep(30, time.Minute)), web, old, next},
		WithReactors:      rt.Failing("update", "canaries", apierrors.NewConflict(v1.Resource("canaries"), "rollout", errors.New("stale"))),
		WantStatusUpdates: rt.Updates(canary(inStep(60, 0))),
	}, {
		Name:              "any other error is retried",
		Objects:           rt.Objects{canary(inStep(30, time.Minute)), web, old, next},
		WithReactors:      rt.Failing("update", "canaries", errors.New("no webhook")),
		WantStatusUpdates: rt.Updates(canary(inStep(60, 0))),
		WantEvents:        []string{"Warning InternalError updating the status: no webhook"},
		WantErr:           true,
	}}.Test(t, factory(counted(20, 0)))
}

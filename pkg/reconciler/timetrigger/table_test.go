package timetrigger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgotesting "k8s.io/client-go/testing"
	"knative.dev/pkg/apis"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	stokeclient "stoke.dev/stoke/pkg/client/injection/client/fake"
	triggerinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/timetrigger"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/reconciler/timetrigger/internal/runs"
)

const key = "ns/tick"

var (
	hello        = rt.Function("hello")
	helloService = rt.ServiceOf(hello)
	helloTarget  = v1.Target{Kind: v1.TargetKindFunction, Name: "hello"}
)

// at returns the time that is some seconds after a row's pass.
func at(seconds int) metav1.Time {
	return metav1.NewTime(rt.Now.Add(time.Duration(seconds) * time.Second))
}

// trigger returns a ready TimeTrigger that is due at seconds 0 and 30 of each minute. Its next run is at the given
// second.
func trigger(next int, edits ...rt.Edit) *v1.TimeTrigger {
	t := &v1.TimeTrigger{
		ObjectMeta: rt.Meta("trigger", "tick"),
		Spec:       v1.TimeTriggerSpec{Target: v1.Target{Name: "hello"}, Schedule: "0,30 * * * * *"},
		Status:     v1.TimeTriggerStatus{Schedule: "CRON_TZ=UTC 0,30 * * * * *", NextRunTime: new(at(next))},
	}
	t.SetDefaults(context.Background())
	return rt.With(rt.With(t, rt.Healthy), edits...)
}

func spec(edit func(*v1.TimeTriggerSpec)) rt.Edit {
	return rt.On(func(t *v1.TimeTrigger) { edit(&t.Spec) })
}

func status(edit func(*v1.TimeTriggerStatus)) rt.Edit {
	return rt.On(func(t *v1.TimeTrigger) { edit(&t.Status) })
}

func active(second int) rt.Edit {
	return status(func(s *v1.TimeTriggerStatus) {
		s.ActiveRuns = append(s.ActiveRuns, v1.ActiveRun{ScheduledTime: at(second), Target: helloTarget, StartTime: new(metav1.NewMicroTime(at(second).Time))})
	})
}

func ended(result v1.RunResult) rt.Edit {
	return status(func(s *v1.TimeTriggerStatus) {
		s.LastRun = &v1.EndedRun{ScheduledTime: at(0), StartTime: new(metav1.NewMicroTime(rt.Now)), EndTime: at(0), Result: result, Attempts: 1, Message: "as told"}
		s.RecentRuns = []v1.EndedRun{*s.LastRun}
		if result == v1.RunSucceeded {
			s.LastSuccessTime = new(at(0))
		}
	})
}

var (
	forbid      = spec(func(s *v1.TimeTriggerSpec) { s.ConcurrencyPolicy = v1.ConcurrencyForbid })
	suspended   = spec(func(s *v1.TimeTriggerSpec) { s.Suspend = true })
	toWiki      = spec(func(s *v1.TimeTriggerSpec) { s.Target = v1.Target{Kind: v1.TargetKindServerlessService, Name: "wiki"} })
	unscheduled = status(func(s *v1.TimeTriggerStatus) { s.Schedule, s.NextRunTime = "", nil })
	remade      = rt.On(func(t *v1.TimeTrigger) { t.UID = "remade" })
)

func named(name string) rt.Edit { return func(obj rt.Object) { obj.SetName(name) } }

func targetFails(reason, message string) rt.Edit {
	return rt.False(v1.TimeTriggerConditionTargetReady, reason, message)
}

func with(t *v1.TimeTrigger) rt.Objects { return rt.Objects{t, hello, helloService} }

// harness is a controller whose calls end when the test says so, and whose writes are made as each pass ends.
type harness struct {
	pkgreconciler.LeaderAware
	*rt.World
	r     *reconciler
	impl  *controller.Impl
	calls chan *call
	ends  chan types.NamespacedName
}

type call struct {
	runs.Run
	ctx    context.Context
	result chan v1.RunResult
}

func newHarness(w *rt.World) controller.Reconciler {
	h := &harness{World: w, calls: make(chan *call, 10), ends: make(chan types.NamespacedName, 10)}
	h.r = &reconciler{clock: w.Clock, send: h.send, writer: newStatusWriter(stokeclient.Get(w.Ctx), triggerinformer.Get(w.Ctx).Lister())}
	w.Cache(rt.Activator(1))
	h.impl = newController(w.Ctx, w.Watcher, h.r)
	h.LeaderAware = pace.LanesOf(w.Ctx, h.impl).Leader()
	h.r.enqueue = func(key types.NamespacedName) { h.ends <- key }
	w.Cleanup(h.impl.WorkQueue().ShutDown)
	w.Cleanup(h.r.writer.queue.ShutDown)
	w.Cleanup(func() { _ = h.r.ObserveDeletion(w.Ctx, types.NamespacedName{Namespace: "ns", Name: "tick"}) })
	// The controller is promoted at this earlier time, so that handoverTime has passed by the time of the pass.
	w.Clock.SetTime(rt.Now.Add(-handoverTime))
	return h
}

// Promote implements LeaderAware.
func (h *harness) Promote(bucket pkgreconciler.Bucket, enqueue func(pkgreconciler.Bucket, types.NamespacedName)) error {
	defer h.Clock.SetTime(rt.Now)
	return h.LeaderAware.Promote(bucket, enqueue)
}

func (h *harness) Reconcile(ctx context.Context, key string) error {
	err := h.impl.Reconciler.Reconcile(ctx, key)
	for range h.r.writer.queue.Len() {
		key, _ := h.r.writer.queue.Get()
		h.r.writer.process(ctx, key)
	}
	return err
}

func (h *harness) send(ctx context.Context, run runs.Run) v1.EndedRun {
	c := &call{Run: run, ctx: ctx, result: make(chan v1.RunResult)}
	h.calls <- c
	select {
	case result := <-c.result:
		return v1.EndedRun{ScheduledTime: metav1.NewTime(run.ScheduledTime), Manual: run.Manual, Result: result, Attempts: 1, Message: "as told"}
	case <-ctx.Done():
		return v1.EndedRun{ScheduledTime: metav1.NewTime(run.ScheduledTime), Result: v1.RunFailed}
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(wait.ForeverTestTimeout):
		t.Fatalf("No %T came", value)
	}
	return value
}

// start makes a pass, which must start a call.
func start(w *rt.World) *call {
	w.Pass(key, 0)
	return receive(w.T, w.Reconciler.(*harness).calls)
}

func end(w *rt.World, c *call, result v1.RunResult) {
	c.result <- result
	receive(w.T, w.Reconciler.(*harness).ends)
}

// calling checks how many calls are in flight, and checks the first call that no earlier step has seen.
func calling(count int, want string) []func(*testing.T, *rtesting.TableRow) {
	return rt.After(func(w *rt.World) {
		h := w.Reconciler.(*harness)
		h.r.mu.Lock()
		defer h.r.mu.Unlock()
		calls := 0
		for _, state := range h.r.states {
			calls += state.CallsInFlight()
		}
		if calls != count {
			w.Fatalf("%d calls are under way, want %d", calls, count)
		}
		if want != "" {
			c := receive(w.T, h.calls)
			got := fmt.Sprintf("%s%s at %v, Fission: %t", c.Trigger.Spec.Target.Name, c.Trigger.Spec.Path, c.ScheduledTime.Sub(rt.Now), c.IsFission)
			if diff := cmp.Diff(want, got); diff != "" {
				w.Errorf("The call (-want, +got):\n%s", diff)
			}
		}
	})
}

var noCall = calling(0, "")

func TestReconcile(t *testing.T) {
	broken := rt.False(v1.FunctionConditionVersionReady, v1.ReasonLoadFailed, "SyntaxError")
	notServing := rt.On(func(fn *v1.Function) { fn.Status.MarkNotServing() })
	earlier := rt.On(func(t *v1.TimeTrigger) { t.CreationTimestamp = at(-5) })
	never := spec(func(s *v1.TimeTriggerSpec) { s.Schedule = "0 0 30 2 *" })
	inTokyo := spec(func(s *v1.TimeTriggerSpec) { s.Schedule, s.TimeZone = "0 10 * * *", "Asia/Tokyo" })
	held := status(func(s *v1.TimeTriggerStatus) { s.ActiveRuns[0].RepeatTime = new(at(61)) })

	table := rtesting.TableTest{{
		Name:              "a new trigger",
		Objects:           with(trigger(0, rt.NoStatus)),
		WantStatusUpdates: rt.Updates(trigger(30)),
		PostConditions:    rt.Requeued(30 * time.Second),
	}, {
		Name:           "nothing is due",
		Objects:        with(trigger(30)),
		PostConditions: noCall,
	}, {
		Name:              "a trigger that was made while no controller ran",
		Objects:           with(trigger(0, rt.NoStatus, earlier)),
		WantStatusUpdates: rt.Updates(trigger(30, earlier, active(0))),
		PostConditions:    calling(1, "hello at 0s, Fission: false"),
	}, {
		Name:           "a run starts with no write",
		Objects:        with(trigger(0)),
		PostConditions: calling(1, "hello at 0s, Fission: false"),
	}, {
		Name:           "with no gateway, a run waits",
		Objects:        with(trigger(0)),
		OtherTestData:  rt.Before(func(w *rt.World) { w.Cache(rt.Activator(0)) }),
		PostConditions: append(rt.Requeued(gatewayInterval), noCall...),
	}, {
		Name:           "a run of a Fission function",
		Objects:        rt.Objects{trigger(0), hello, rt.With(helloService, rt.On(func(sks *v1.ServerlessService) { sks.Spec.Fission = &v1.FissionFunction{} }))},
		PostConditions: calling(1, "hello at 0s, Fission: true"),
	}, {
		Name:              "a long run is recorded",
		Objects:           with(trigger(0)),
		OtherTestData:     rt.Before(func(w *rt.World) { w.Pass(key, 2*time.Second) }),
		WantStatusUpdates: rt.Updates(trigger(30, active(0))),
		PostConditions:    calling(1, ""),
	}, {
		Name:              "a run ends, and a stale cache does not repeat it",
		Objects:           with(trigger(0)),
		OtherTestData:     rt.Before(func(w *rt.World) { end(w, start(w), v1.RunSucceeded) }),
		WantStatusUpdates: rt.Updates(trigger(30, ended(v1.RunSucceeded))),
		PostConditions:    noCall,
	}, {
		Name:              "a run fails, and so does the write",
		Objects:           with(trigger(0)),
		OtherTestData:     rt.Before(func(w *rt.World) { end(w, start(w), v1.RunTimedOut) }),
		WithReactors:      rt.Failing("update", "timetriggers", errors.New("no storage")),
		WantStatusUpdates: rt.Updates(trigger(30, ended(v1.RunTimedOut))),
		WantEvents:        []string{"Warning RunFailed A run failed at attempt 1: as told"},
		PostConditions: rt.After(func(w *rt.World) {
			if writer := w.Reconciler.(*harness).r.writer; len(writer.pending) != 1 || writer.queue.NumRequeues(types.NamespacedName{Namespace: "ns", Name: "tick"}) != 1 {
				w.Error("The write will not be tried again")
			}
		}),
	}, {
		Name:    "a write does not land on a trigger that was made again",
		Objects: with(trigger(0, rt.NoStatus)),
		OtherTestData: rt.Before(func(w *rt.World) {
			if _, err := stokeclient.Get(w.Ctx).StokeV1().TimeTriggers("ns").Update(w.Ctx, trigger(0, rt.NoStatus, remade), metav1.UpdateOptions{}); err != nil {
				w.Fatal(err)
			}
		}),
		WithReactors:      rt.Failing("update", "timetriggers", apierrors.NewConflict(v1.Resource("timetriggers"), "tick", nil)),
		WantStatusUpdates: rt.Updates(trigger(30)),
	}, {
		Name:    "a trigger that was made again inherits nothing",
		Objects: with(trigger(0)),
		OtherTestData: rt.Before(func(w *rt.World) {
			start(w)
			w.Cache(trigger(0, rt.NoStatus, remade))
		}),
		WantStatusUpdates: rt.Updates(trigger(30, remade)),
		PostConditions:    noCall,
	}, {
		Name:           "the last leader's run is repeated",
		Objects:        with(trigger(30, active(-300))),
		PostConditions: calling(1, "hello at -5m0s, Fission: false"),
	}, {
		Name:              "under Forbid, only after the target's timeout",
		Objects:           with(trigger(30, forbid, active(-300))),
		WantStatusUpdates: rt.Updates(trigger(30, forbid, active(-300), held)),
		PostConditions:    noCall,
	}, {
		Name:              "under Forbid, a run is stored before it starts",
		Objects:           with(trigger(0, forbid)),
		WantStatusUpdates: rt.Updates(trigger(30, forbid, active(0))),
		PostConditions:    noCall,
	}, {
		Name:    "and ahead of other triggers' results, even if it was in line already",
		Objects: with(trigger(30)),
		OtherTestData: rt.Before(func(w *rt.World) {
			h, other, late := w.Reconciler.(*harness), trigger(30, named("other")), trigger(0, forbid, named("late"))
			w.Cache(other, late, trigger(0, forbid, named("fresh")))
			h.r.writer.store(index.KeyOf(other), &snapshot{})
			h.r.writer.store(index.KeyOf(late), &snapshot{})
			_ = h.impl.Reconciler.Reconcile(w.Ctx, "ns/fresh")
			_ = h.impl.Reconciler.Reconcile(w.Ctx, "ns/late")
			for _, want := range []string{"fresh", "late", "other"} {
				if got, _ := h.r.writer.queue.Get(); got.Name != want {
					w.Errorf("The next write is of %q, want %q", got.Name, want)
				}
			}
		}),
	}, {
		Name:    "missed runs",
		Objects: with(trigger(-90)),
		WantStatusUpdates: rt.Updates(trigger(30, active(0), status(func(s *v1.TimeTriggerStatus) {
			s.SkippedRuns, s.LastSkipped = 3, &v1.SkippedSpan{Reason: v1.SkipMissed, Count: 3, FirstTime: at(-90), LastTime: at(-30)}
		}))),
		WantEvents:     []string{"Warning RunsSkipped Skipped 3 due by 2025-12-31T23:59:30Z: Missed"},
		PostConditions: calling(1, "hello at 0s, Fission: false"),
	}, {
		Name:    "the next run has the new target and path",
		Objects: append(with(trigger(30)), rt.Service("wiki")),
		OtherTestData: rt.Before(func(w *rt.World) {
			w.Pass(key, 30*time.Second)
			w.Cache(trigger(30, toWiki, spec(func(s *v1.TimeTriggerSpec) { s.Path = "/new" })))
		}),
		PostConditions: calling(1, "wiki/new at 30s, Fission: false"),
	}, {
		Name:              "a new schedule and zone",
		Objects:           with(trigger(30, inTokyo)),
		WantStatusUpdates: rt.Updates(trigger(3600, inTokyo, status(func(s *v1.TimeTriggerStatus) { s.Schedule = "CRON_TZ=Asia/Tokyo 0 10 * * *" }))),
		PostConditions:    rt.Requeued(maxIdle),
	}, {
		Name:              "suspended",
		Objects:           with(trigger(30, suspended)),
		WantStatusUpdates: rt.Updates(trigger(30, suspended, unscheduled)),
	}, {
		Name:              "a missing target, for which runs wait",
		Objects:           rt.Objects{trigger(0), rt.Service("hello")},
		WantStatusUpdates: rt.Updates(trigger(0, targetFails(v1.ReasonTargetMissing, `Function "hello" does not exist`))),
		PostConditions:    noCall,
	}, {
		Name:              "a Function is no ServerlessService",
		Objects:           rt.Objects{trigger(0, toWiki), rt.Function("wiki")},
		WantStatusUpdates: rt.Updates(trigger(0, toWiki, targetFails(v1.ReasonTargetMissing, `ServerlessService "wiki" does not exist`))),
	}, {
		Name:              "the target appears",
		Objects:           with(trigger(0, targetFails(v1.ReasonTargetMissing, "no"))),
		WantStatusUpdates: rt.Updates(trigger(30, active(0))),
		PostConditions:    calling(1, "hello at 0s, Fission: false"),
	}, {
		Name:           "another's ServerlessService has the Function's name",
		Objects:        rt.Objects{trigger(0), hello, rt.Service("hello")},
		PostConditions: noCall,
	}, {
		Name:    "a target whose old code answers",
		Objects: rt.Objects{trigger(30), rt.With(hello, broken), helloService},
	}, {
		Name:              "a broken target is called",
		Objects:           rt.Objects{trigger(0), rt.With(hello, broken, notServing), helloService},
		WantStatusUpdates: rt.Updates(trigger(30, active(0), targetFails(v1.ReasonLoadFailed, `Function "hello" is not ready: SyntaxError`))),
		PostConditions:    calling(1, "hello at 0s, Fission: false"),
	}, {
		Name:          "a namespace that is not allowed",
		Objects:       with(trigger(30)),
		OtherTestData: rt.Before(func(w *rt.World) { w.Watcher.OnChange(rt.Config(config.NamespacesName, "allowed", "other")) }),
		WantStatusUpdates: rt.Updates(trigger(30, unscheduled, rt.False(v1.TimeTriggerConditionAdmitted,
			v1.ReasonNamespaceNotAllowed, `the namespace "ns" is not among those allowed in config-namespaces`))),
	}, {
		Name:    "a spec that the webhook never saw",
		Objects: with(trigger(30, never)),
		WantStatusUpdates: rt.Updates(trigger(30, never, unscheduled, rt.False(v1.TimeTriggerConditionAdmitted,
			"InvalidSpec", "invalid value: \"0 0 30 2 *\": spec.schedule\nit can never fire: none of its months has such a day"))),
	}}
	for i := range table {
		table[i].WantErr = true // Each pass asks for another.
	}
	table.Test(t, rt.Factory(key, newHarness))
}

func TestLeadership(t *testing.T) {
	demote := func(w *rt.World) {
		h := w.Reconciler.(*harness)
		h.r.writer.start(w.Ctx)
		h.Demote(pkgreconciler.UniversalBucket())
	}
	expectStored := func(w *rt.World, want *v1.TimeTrigger) {
		got, err := stokeclient.Get(w.Ctx).StokeV1().TimeTriggers("ns").Get(w.Ctx, "tick", metav1.GetOptions{})
		if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(apis.VolatileTime{}), cmpopts.EquateEmpty()); err != nil || diff != "" {
			w.Errorf("The stored trigger, with the error %v (-want, +got):\n%s", err, diff)
		}
	}
	expectCut := func(w *rt.World, c *call) {
		if c.ctx.Err() == nil {
			w.Error("The call goes on")
		}
	}

	rtesting.TableTest{{
		Name:    "a new leader waits for the last one's writes",
		Objects: with(trigger(0)),
		OtherTestData: rt.Before(func(w *rt.World) {
			w.Reconciler.(*harness).r.promote(nil)
			w.Clock.Step(500 * time.Millisecond)
		}),
		WantErr:        true,
		PostConditions: append(rt.Requeued(1500*time.Millisecond), noCall...),
	}, {
		Name:    "a leader that goes stores a run that has ended",
		Objects: with(trigger(0)),
		OtherTestData: rt.Before(func(w *rt.World) {
			end(w, start(w), v1.RunSucceeded)
			demote(w)
			expectStored(w, trigger(30, ended(v1.RunSucceeded)))
		}),
		WantErr: true,
	}, {
		Name:    "and cuts one that has not, and leaves it to the next",
		Objects: with(trigger(0)),
		OtherTestData: rt.Before(func(w *rt.World) {
			c := start(w)
			demote(w)
			expectCut(w, c)
			expectStored(w, trigger(30, active(0)))
		}),
		WantErr:        true,
		PostConditions: noCall,
	}, {
		Name:    "a slow write does not undo the next leader's",
		Objects: with(trigger(0)),
		OtherTestData: rt.Before(func(w *rt.World) {
			client, successors := stokeclient.Get(w.Ctx), trigger(60, ended(v1.RunFailed))
			sent, overtaken := make(chan struct{}), make(chan struct{})
			var first sync.Once
			client.PrependReactor("update", "timetriggers", func(clientgotesting.Action) (handled bool, _ runtime.Object, err error) {
				first.Do(func() {
					close(sent)
					<-overtaken
					handled, err = true, apierrors.NewConflict(v1.Resource("timetriggers"), "tick", nil)
				})
				return handled, nil, err
			})
			end(w, start(w), v1.RunSucceeded)
			demote(w)
			receive(w.T, sent)
			if err := client.Tracker().Update(v1.SchemeGroupVersion.WithResource("timetriggers"), successors, "ns"); err != nil {
				w.Error(err)
			}
			close(overtaken)
			w.Reconciler.(*harness).r.writer.queue.ShutDownWithDrain()
			expectStored(w, successors)
		}),
		WantErr: true,
	}, {
		Name:    "a deletion that a finalizer holds up cuts a call",
		Objects: with(trigger(0)),
		OtherTestData: rt.Before(func(w *rt.World) {
			c := start(w)
			w.Cache(trigger(0, rt.Terminating))
			expectCut(w, c)
		}),
	}, {
		Name:    "a deletion cuts a call",
		Objects: with(trigger(0)),
		OtherTestData: rt.Before(func(w *rt.World) {
			c := start(w)
			w.Uncache(trigger(0))
			w.Pass(key, time.Minute)
			expectCut(w, c)
		}),
		PostConditions: noCall,
	}}.Test(t, rt.Factory(key, newHarness))
}

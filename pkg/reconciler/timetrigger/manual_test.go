package timetrigger

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	pkgreconciler "knative.dev/pkg/reconciler"
	rtesting "knative.dev/pkg/reconciler/testing"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	stokeclient "stoke.dev/stoke/pkg/client/injection/client/fake"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func annotated(value string) rt.Edit {
	return rt.On(func(t *v1.TimeTrigger) {
		t.CreationTimestamp, t.Annotations = at(-600), map[string]string{stoke.RunAtAnnotationKey: value}
	})
}

func requested(second int) rt.Edit { return annotated(at(second).Format(time.RFC3339)) }

func answered(second int, refusal string) rt.Edit {
	return status(func(s *v1.TimeTriggerStatus) { s.LastRequest = &v1.RunRequest{Time: at(second), Refusal: refusal} })
}

func TestManualRuns(t *testing.T) {
	const interrupted = "the controller was replaced during the call, so whether the target finished is not known"
	manual := status(func(s *v1.TimeTriggerStatus) { s.ActiveRuns[0].Manual = true })
	accepted := trigger(30, requested(0), answered(0, ""), active(0), manual)
	notCalled := status(func(s *v1.TimeTriggerStatus) { s.ActiveRuns[0].StartTime = nil })
	storeAcceptance := func(w *rt.World) {
		w.Pass(key, 0)
		w.Cache(accepted)
	}
	endedManually := func(result v1.RunResult, edit func(*v1.EndedRun)) *v1.TimeTrigger {
		return trigger(30, requested(0), answered(0, ""), ended(result), status(func(s *v1.TimeTriggerStatus) {
			s.LastRun.Manual = true
			edit(s.LastRun)
			s.RecentRuns[0] = *s.LastRun
		}))
	}

	table := rtesting.TableTest{{
		Name:              "a request is stored before its call",
		Objects:           with(trigger(30, requested(0))),
		WantStatusUpdates: rt.Updates(accepted),
		PostConditions:    noCall,
	}, {
		Name:           "and is called once it is",
		Objects:        with(trigger(30, requested(0))),
		OtherTestData:  rt.Before(storeAcceptance),
		PostConditions: calling(1, "hello at 0s, Fission: false"),
	}, {
		Name:    "and a stale cache does not repeat it",
		Objects: with(trigger(30, requested(0))),
		OtherTestData: rt.Before(func(w *rt.World) {
			storeAcceptance(w)
			end(w, start(w), v1.RunSucceeded)
		}),
		WantStatusUpdates: rt.Updates(endedManually(v1.RunSucceeded, func(*v1.EndedRun) {})),
		PostConditions:    noCall,
	}, {
		Name:           "a request that has been answered",
		Objects:        with(trigger(30, requested(-5), answered(-5, ""))),
		PostConditions: noCall,
	}, {
		Name:           "a request for later",
		Objects:        with(trigger(30, requested(7))),
		PostConditions: append(rt.Requeued(7*time.Second), noCall...),
	}, {
		Name:           "a malformed request that the webhook never saw does not stop the schedule",
		Objects:        with(trigger(0, annotated("now"))),
		PostConditions: calling(1, "hello at 0s, Fission: false"),
	}, {
		Name:              "a request waits for a missing target",
		Objects:           rt.Objects{trigger(30, requested(0))},
		WantStatusUpdates: rt.Updates(trigger(30, requested(0), targetFails(v1.ReasonTargetMissing, `Function "hello" does not exist`))),
	}, {
		Name:              "a request on a restored trigger",
		Objects:           with(trigger(30, requested(-601))),
		WantStatusUpdates: rt.Updates(trigger(30, requested(-601), answered(-601, "the request is older than the trigger"))),
		WantEvents:        []string{"Warning RunsSkipped Skipped the manual run of 2025-12-31T23:49:59Z: the request is older than the trigger"},
		PostConditions:    noCall,
	}, {
		Name:              "the last leader's call is not repeated",
		Objects:           with(accepted),
		WantStatusUpdates: rt.Updates(endedManually(v1.RunFailed, func(run *v1.EndedRun) { run.Target, run.Message = helloTarget, interrupted })),
		WantEvents:        []string{"Warning RunFailed A run failed at attempt 1: " + interrupted},
		PostConditions:    noCall,
	}, {
		Name:              "a run that the last leader did not call is taken up",
		Objects:           with(rt.With(accepted, notCalled)),
		WantStatusUpdates: rt.Updates(accepted),
		PostConditions:    noCall,
	}, {
		Name:    "a leader that goes says that it has not made the call",
		Objects: with(trigger(30, requested(0))),
		OtherTestData: rt.Before(func(w *rt.World) {
			storeAcceptance(w)
			h := w.Reconciler.(*harness)
			h.r.writer.start(w.Ctx)
			h.Demote(pkgreconciler.UniversalBucket())
			stored := testutil.Must(stokeclient.Get(w.Ctx).StokeV1().TimeTriggers("ns").Get(w.Ctx, "tick", metav1.GetOptions{}))
			testutil.Check(w.T, "The active runs", rt.With(accepted, notCalled).Status.ActiveRuns, stored.Status.ActiveRuns)
		}),
		PostConditions: noCall,
	}}
	for i := range table {
		table[i].WantErr = true // Each pass asks for another.
	}
	table.Test(t, rt.Factory(key, newHarness))
}

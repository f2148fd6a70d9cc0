package timetrigger

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
	"stoke.dev/stoke/pkg/internal/trigger/target"
	"stoke.dev/stoke/pkg/reconciler/timetrigger/internal/runs"
)

const (
	// maxCalls is a soft limit on the calls in flight across all triggers. At the limit, a trigger that already has an
	// active run must wait before it activates another. A trigger's only run, and runs inherited from a leader, still start.
	maxCalls = 2000

	// maxIdle is the longest time between a trigger's passes. A sleeping timer does not notice when the clock is set
	// forward, so this limits how late a run can then be.
	maxIdle = time.Minute

	// gatewayInterval is how often a trigger looks for a gateway while none is ready.
	gatewayInterval = time.Second

	eventRunFailed   = "RunFailed"
	eventRunsSkipped = "RunsSkipped"
)

// reconciler calls targets and writes statuses in the background. A pass waits for neither, so one trigger cannot make
// another late.
type reconciler struct {
	targets   target.Resolver
	endpoints index.Endpoints
	clock     clock.PassiveClock
	send      func(context.Context, runs.Run) v1.EndedRun
	writer    *statusWriter
	enqueue   func(types.NamespacedName)
	leads     func(types.NamespacedName) bool
	lateness  metric.Float64Histogram

	mu         sync.Mutex
	states     map[types.NamespacedName]*triggerState
	calls      int
	promotedAt time.Time
}

// ReconcileKind implements the generated reconciler's interface.
func (r *reconciler) ReconcileKind(ctx context.Context, t *v1.TimeTrigger) pkgreconciler.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, stored := r.clock.Now(), t.Status
	state, err := r.stateOf(t, now)
	if err != nil {
		return err
	}

	// The conditions are also taken from the ledger, because the status in the informer's cache may be stale.
	before := &v1.TimeTrigger{Status: *state.Status()}
	t.Status = *state.Status()
	hasGateway := len(r.gateways()) > 0
	pkgreconciler.PreProcessReconcile(ctx, t)
	if config.Admit(ctx, t, t.Status.MarkNotAdmitted) == config.Admitted {
		t.Status.MarkAdmitted()
		state.ApplySpec(t, now)
		// A run waits until a gateway is ready and the target's status has its limits, since gateways ignore a service until
		// then. If that takes long, missedRuns decides whether the run is still made. A target that gateways know is called
		// even if it is broken, so that each run is recorded as failed.
		if to := r.resolveTarget(t); to.Limits() != nil && hasGateway {
			r.startRuns(ctx, state, t, &stored, to, now)
		}
	} else {
		state.Unschedule(now)
	}
	pkgreconciler.PostProcessReconcile(ctx, t, before)
	state.SetConditions(t.Status.Status)

	status := state.Status()
	if skipped := status.SkippedRuns - before.Status.SkippedRuns; skipped > 0 && status.LastSkipped.Reason != v1.SkipOverlap {
		controller.GetEventRecorder(ctx).Eventf(t, corev1.EventTypeWarning, eventRunsSkipped, "Skipped %d due by %s: %s",
			skipped, status.LastSkipped.LastTime.Format(time.RFC3339), status.LastSkipped.Reason)
	}
	if state.NeedsStoring(&stored, now) {
		r.writer.store(index.KeyOf(t), state.snapshot())
	}
	if !hasGateway {
		return controller.NewRequeueAfter(gatewayInterval)
	}
	return controller.NewRequeueAfter(state.NextPassIn(now, maxIdle))
}

// startRuns starts the scheduled and manual runs that are due. The caller must hold r.mu.
func (r *reconciler) startRuns(ctx context.Context, state *triggerState, t *v1.TimeTrigger, stored *v1.TimeTriggerStatus, to target.Resolved, now time.Time) {
	recorder, timeout := controller.GetEventRecorder(ctx), to.Limits().Timeout.Duration
	for _, outcome := range state.EndInterrupted(now, timeout) {
		state.report(t, outcome, recorder)
	}
	state.ActivateDue(now, maxCalls-r.calls)
	if answer := state.AnswerRequest(t, now, maxCalls-r.calls); answer != nil && answer.Refusal != "" {
		recorder.Eventf(t, corev1.EventTypeWarning, eventRunsSkipped, "Skipped the manual run of %s: %s", answer.Time.Format(time.RFC3339), answer.Refusal)
	}
	for _, active := range state.StartCalls(stored, now, timeout) {
		r.calls++
		// A manual run's time comes from the user's clock, and says nothing of how punctual the controller is.
		if !active.Manual {
			r.lateness.Record(ctx, now.Sub(active.ScheduledTime.Time).Seconds())
		}
		run := runs.Run{Trigger: t, ScheduledTime: active.ScheduledTime.Time, Manual: active.Manual, Timeout: delivery.TimeoutOf(to.Limits()), IsFission: to.IsFission()}
		go r.call(state, run, recorder)
	}
}

// call makes one run and records its outcome. If the run was cancelled, because the trigger was deleted or passed to
// another leader, nothing is recorded.
func (r *reconciler) call(state *triggerState, run runs.Run, recorder record.EventRecorder) {
	outcome := r.send(state.ctx, run)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls--
	if state.ctx.Err() != nil {
		return
	}
	state.End(outcome, r.clock.Now())
	state.report(run.Trigger, outcome, recorder)
	r.enqueue(index.KeyOf(run.Trigger))
}

// report counts a run that has ended, and gives an event if it did not succeed.
func (state *triggerState) report(t *v1.TimeTrigger, outcome v1.EndedRun, recorder record.EventRecorder) {
	state.ended[outcome.Result]++
	if outcome.Result != v1.RunSucceeded {
		recorder.Eventf(t, corev1.EventTypeWarning, eventRunFailed, "A run failed at attempt %d: %s", outcome.Attempts, outcome.Message)
	}
}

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
	// maxCalls is how many may be under way before a trigger that has one must wait with its next.
	maxCalls = 2000

	// maxIdle bounds the harm of a clock that is set forward, which a sleeping timer does not notice.
	maxIdle = time.Minute

	// gatewayInterval is how often a trigger looks for a gateway while none is ready.
	gatewayInterval = time.Second

	eventRunFailed   = "RunFailed"
	eventRunsSkipped = "RunsSkipped"
)

// reconciler waits for neither a target nor the API server in a pass, so no trigger can make another late.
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
	led        map[types.NamespacedName]*ledTrigger
	calls      int
	promotedAt time.Time
}

// ReconcileKind implements the generated reconciler's interface.
func (r *reconciler) ReconcileKind(ctx context.Context, t *v1.TimeTrigger) pkgreconciler.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, stored := r.clock.Now(), t.Status
	led, err := r.lead(t, now)
	if err != nil {
		return err
	}

	// The conditions go on from the ledger's status too, since the cached one may be stale.
	before := &v1.TimeTrigger{Status: *led.Status()}
	t.Status = *led.Status()
	hasGateway := len(r.gateways()) > 0
	pkgreconciler.PreProcessReconcile(ctx, t)
	if config.Admit(ctx, t, t.Status.MarkNotAdmitted) == config.Admitted {
		t.Status.MarkAdmitted()
		led.Follow(t, now)
		// A run waits until there is a gateway that knows the target. If that takes long, missedRuns decides whether it is
		// still made. A target that is known is called even if it is broken, so that each run shows as failed.
		if to := r.resolveTarget(t); to.Limits() != nil && hasGateway {
			led.Take(now, maxCalls-r.calls)
			for _, scheduled := range led.Start(&stored, now, to.Limits().Timeout.Duration) {
				r.calls++
				r.lateness.Record(ctx, now.Sub(scheduled).Seconds())
				run := runs.Run{Trigger: t, ScheduledTime: scheduled, Timeout: delivery.TimeoutOf(to.Limits()), IsFission: to.IsFission()}
				go r.call(led, run, controller.GetEventRecorder(ctx))
			}
		}
	} else {
		led.Stop(now)
	}
	pkgreconciler.PostProcessReconcile(ctx, t, before)
	led.Observe(t.Status.Status)

	status := led.Status()
	if skipped := status.SkippedRuns - before.Status.SkippedRuns; skipped > 0 && status.LastSkipped.Reason != v1.SkipOverlap {
		controller.GetEventRecorder(ctx).Eventf(t, corev1.EventTypeWarning, eventRunsSkipped, "Skipped %d due by %s: %s",
			skipped, status.LastSkipped.LastTime.Format(time.RFC3339), status.LastSkipped.Reason)
	}
	if led.NeedsStoring(&stored, now) {
		r.writer.store(index.KeyOf(t), led.snapshot())
	}
	if !hasGateway {
		return controller.NewRequeueAfter(gatewayInterval)
	}
	return controller.NewRequeueAfter(led.Idle(now, maxIdle))
}

func (r *reconciler) call(led *ledTrigger, run runs.Run, recorder record.EventRecorder) {
	outcome := r.send(led.ctx, run)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls--
	if led.ctx.Err() != nil {
		return
	}
	led.End(outcome, r.clock.Now())
	led.ended[outcome.Result]++
	if outcome.Result != v1.RunSucceeded {
		recorder.Eventf(run.Trigger, corev1.EventTypeWarning, eventRunFailed, "A run failed at attempt %d: %s", outcome.Attempts, outcome.Message)
	}
	r.enqueue(index.KeyOf(run.Trigger))
}

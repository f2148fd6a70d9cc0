package timetrigger

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/reconciler/timetrigger/internal/runs"
)

// A leader that shuts down gives up its lease first. It then has drainTime for its calls, and the rest of
// handoverTime to store how they went, before its successor reads that.
const (
	drainTime    = time.Second
	handoverTime = 2 * time.Second
	pollInterval = 10 * time.Millisecond
)

// ledTrigger is a trigger that this replica leads.
type ledTrigger struct {
	*runs.Ledger
	uid   types.UID
	ended map[v1.RunResult]int64

	// ctx is that of its calls. It ends when the trigger is deleted or passes to another leader.
	ctx    context.Context
	cancel context.CancelFunc
}

func (led *ledTrigger) snapshot() *snapshot {
	status := led.Status()
	return &snapshot{uid: led.uid, status: *status, holdsUpRun: len(status.ActiveRuns) > led.Calls()}
}

// lead returns what is known of t, which at first is its stored status. It needs r.mu.
func (r *reconciler) lead(t *v1.TimeTrigger, now time.Time) (*ledTrigger, error) {
	key := index.KeyOf(t)
	// The pass may have begun before a demotion.
	if !r.leads(key) {
		return nil, controller.NewSkipKey(key.String())
	}
	if led := r.led[key]; led != nil && led.uid == t.UID {
		return led, nil
	}
	r.forget(key)
	if left := r.promotedAt.Add(handoverTime).Sub(now); left > 0 {
		return nil, controller.NewRequeueAfter(left)
	}
	led := &ledTrigger{Ledger: runs.Resume(&t.Status, now), uid: t.UID, ended: map[v1.RunResult]int64{}}
	led.ctx, led.cancel = context.WithCancel(context.Background())
	r.led[key] = led
	return led, nil
}

// forget cuts a trigger's calls. It needs r.mu.
func (r *reconciler) forget(key types.NamespacedName) {
	if led := r.led[key]; led != nil {
		led.cancel()
		delete(r.led, key)
	}
}

// ObserveDeletion implements reconciler.OnDeletionInterface.
func (r *reconciler) ObserveDeletion(_ context.Context, key types.NamespacedName) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forget(key)
	return nil
}

// cutIfTerminating cuts the calls of a trigger that a finalizer keeps, for which no pass is made. Its ledger
// stays, or a pass that has already begun would start them again.
func (r *reconciler) cutIfTerminating(t *v1.TimeTrigger) {
	if t.DeletionTimestamp == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if led := r.led[index.KeyOf(t)]; led != nil && led.uid == t.UID {
		led.cancel()
	}
}

func (r *reconciler) promote(pkgreconciler.Bucket) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.promotedAt = r.clock.Now()
}

// demote leaves the runs that do not end in time listed as active, for the next leader to repeat. The
// process does not exit until it returns.
func (r *reconciler) demote(bucket pkgreconciler.Bucket) {
	handover := time.Now().Add(handoverTime)
	awaitAtMost(drainTime, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for key, led := range r.led {
			if bucket.Has(key) && led.Calls() > 0 {
				return false
			}
		}
		return true
	})

	r.mu.Lock()
	for key, led := range r.led {
		if bucket.Has(key) {
			r.writer.store(key, led.snapshot())
			r.forget(key)
		}
	}
	r.mu.Unlock()
	r.writer.flush(bucket, time.Until(handover))
}

func awaitAtMost(limit time.Duration, isDone func() bool) {
	_ = wait.PollUntilContextTimeout(context.Background(), pollInterval, limit, true, func(context.Context) (bool, error) { return isDone(), nil })
}

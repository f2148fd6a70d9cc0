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

// A leader that shuts down gives up its lease first. It then waits up to drainTime for its calls to end, and uses the
// rest of handoverTime to store their outcomes. A new leader waits for handoverTime before it reads the statuses.
const (
	drainTime    = time.Second
	handoverTime = 2 * time.Second
	pollInterval = 10 * time.Millisecond
)

// triggerState is the in-memory state of a trigger that this replica leads.
type triggerState struct {
	*runs.Ledger
	uid   types.UID
	ended map[v1.RunResult]int64

	// ctx is the context of the trigger's calls. It ends when the trigger is deleted or passes to another leader.
	ctx    context.Context
	cancel context.CancelFunc
}

func (state *triggerState) snapshot() *snapshot {
	status := state.Status()
	// An active run that has not started may be waiting for this very write, so the write goes first.
	return &snapshot{uid: state.uid, status: *status, blocksRun: len(status.ActiveRuns) > state.CallsInFlight()}
}

// stateOf returns t's in-memory state, which it first builds from t's stored status. It returns an error that skips or
// requeues the key if this replica is not the leader, or if the previous leader may still be writing. The caller must
// hold r.mu.
func (r *reconciler) stateOf(t *v1.TimeTrigger, now time.Time) (*triggerState, error) {
	key := index.KeyOf(t)
	// This replica may have lost the leadership since the pass began.
	if !r.leads(key) {
		return nil, controller.NewSkipKey(key.String())
	}
	if state := r.states[key]; state != nil && state.uid == t.UID {
		return state, nil
	}
	r.forget(key)
	if left := r.promotedAt.Add(handoverTime).Sub(now); left > 0 {
		return nil, controller.NewRequeueAfter(left)
	}
	state := &triggerState{Ledger: runs.Resume(&t.Status, now), uid: t.UID, ended: map[v1.RunResult]int64{}}
	state.ctx, state.cancel = context.WithCancel(context.Background())
	r.states[key] = state
	return state, nil
}

// forget cancels a trigger's calls and drops its state. The caller must hold r.mu.
func (r *reconciler) forget(key types.NamespacedName) {
	if state := r.states[key]; state != nil {
		state.cancel()
		delete(r.states, key)
	}
}

// ObserveDeletion implements reconciler.OnDeletionInterface.
func (r *reconciler) ObserveDeletion(_ context.Context, key types.NamespacedName) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forget(key)
	return nil
}

// cancelIfTerminating cancels the calls of a deleted trigger that a finalizer keeps in existence, because ReconcileKind
// is not called for such a trigger. Its state is kept. Otherwise a pass that has already begun would rebuild the state
// and start the calls again.
func (r *reconciler) cancelIfTerminating(t *v1.TimeTrigger) {
	if t.DeletionTimestamp == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if state := r.states[index.KeyOf(t)]; state != nil && state.uid == t.UID {
		state.cancel()
	}
}

func (r *reconciler) promote(pkgreconciler.Bucket) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.promotedAt = r.clock.Now()
}

// demote hands a bucket's triggers over to the next leader. Runs that do not end within drainTime are cancelled but stay
// listed as active, so the next leader repeats them, unless they are manual. The process does not exit until demote
// returns.
func (r *reconciler) demote(bucket pkgreconciler.Bucket) {
	handover := time.Now().Add(handoverTime)
	awaitAtMost(drainTime, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for key, state := range r.states {
			if bucket.Has(key) && state.CallsInFlight() > 0 {
				return false
			}
		}
		return true
	})

	r.mu.Lock()
	for key, state := range r.states {
		if bucket.Has(key) {
			state.HandOver()
			r.writer.store(key, state.snapshot())
			r.forget(key)
		}
	}
	r.mu.Unlock()
	r.writer.flush(bucket, time.Until(handover))
}

func awaitAtMost(limit time.Duration, isDone func() bool) {
	_ = wait.PollUntilContextTimeout(context.Background(), pollInterval, limit, true, func(context.Context) (bool, error) { return isDone(), nil })
}

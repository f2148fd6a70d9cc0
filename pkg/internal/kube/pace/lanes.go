package pace

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"

	"knative.dev/pkg/reconciler"

	"stoke.dev/stoke/pkg/internal/kube/election"
)

const (
	// Workers is the number of workers that each controller has. They spend most of their time waiting for the API server.
	Workers = 8

	// slowShare is the fraction of one worker's time that a slow lane may use.
	slowShare = 0.1

	// RetryInterval is the wait after a refusal that only a person can fix, such as an exceeded quota. The work queue's own
	// back-off grows to a quarter of an hour, which is too long to wait after the fix.
	RetryInterval = 5 * time.Second
)

// ErrRetry asks for another pass after RetryInterval. A controller that has Lanes sends the retry through a slow lane,
// because every object in a namespace may be failing in the same way.
var ErrRetry = fmt.Errorf("refused for now: %w", controller.NewRequeueAfter(RetryInterval))

// Lanes is the only wrapper around a controller's reconciler. It times the passes that its lanes ask for.
//
// It does not implement reconciler.LeaderAware, although the reconciler inside it does. That keeps knative.dev/pkg from
// holding an election for the controller, which takes part in the shared one through Leader instead.
type Lanes struct {
	reconciler election.Reconciler

	ctx     context.Context // The lanes run until it ends.
	impl    *controller.Impl
	retries *Lane

	// waiting holds, for each key that a lane has enqueued, the functions to call with the duration of its next pass.
	mu      sync.Mutex
	waiting map[string][]func(time.Duration)
}

// LanesOf returns a controller's Lanes. Callers may ask in any order, and all get the same one, as long as the first
// call comes before impl runs.
func LanesOf(ctx context.Context, impl *controller.Impl) *Lanes {
	if l, ok := impl.Reconciler.(*Lanes); ok {
		return l
	}
	l := &Lanes{reconciler: impl.Reconciler.(election.Reconciler), ctx: ctx, impl: impl, waiting: map[string][]func(time.Duration){}}
	l.retries, impl.Reconciler = l.Slow(), l
	return l
}

// Leader returns the reconciler, for the election to promote and demote.
func (l *Lanes) Leader() reconciler.LeaderAware { return l.reconciler }

// IsLeaderFor reports whether this replica leads a key.
func (l *Lanes) IsLeaderFor(key types.NamespacedName) bool { return l.reconciler.IsLeaderFor(key) }

// Slow adds a lane that rests nine times as long as its passes take, counting at most maxCharge for each. A pass that takes
// longer does not hold the lane up while workers are free, so passes that hang can occupy all of them. Each lane has its own
// budget, so no lane waits for another.
func (l *Lanes) Slow() *Lane { return l.add(1, slowShare*rate.Limit(time.Second.Microseconds())) }

// Urgent adds a lane that never rests. It enqueues only a few keys at a time, so that the work queue
// stays short for other keys.
func (l *Lanes) Urgent() *Lane { return l.add(Workers/2, rate.Inf) }

func (l *Lanes) add(concurrency int, budget rate.Limit) *Lane {
	lane := newLane(l.impl.Name+"-lanes", budget)
	context.AfterFunc(l.ctx, lane.keys.ShutDown)
	for range concurrency {
		go lane.feed(l.ctx, l.enqueueAndWait)
	}
	return lane
}

// enqueueAndWait enqueues a key, and returns when the key's next pass has ended. It returns earlier if the pass takes longer
// than maxCharge and the work queue is empty, because then the pass keeps no other key waiting.
func (l *Lanes) enqueueAndWait(key types.NamespacedName, spend func(time.Duration)) {
	// Drop the keys that this replica does not lead. Otherwise a standby would spend as much on skipping the keys of a
	// resync as the leader spends on reconciling them.
	if !l.IsLeaderFor(key) {
		return
	}
	ctx, end := context.WithCancel(l.ctx)
	defer end()
	l.mu.Lock()
	l.waiting[key.String()] = append(l.waiting[key.String()], func(took time.Duration) { spend(took); end() })
	l.mu.Unlock()
	l.impl.EnqueueKey(key)
	_ = wait.PollUntilContextCancel(ctx, maxCharge, false, func(context.Context) (bool, error) { return l.impl.WorkQueue().Len() == 0, nil })
}

// Reconcile implements controller.Reconciler.
func (l *Lanes) Reconcile(ctx context.Context, key string) error {
	l.mu.Lock()
	waiting := l.waiting[key]
	delete(l.waiting, key)
	l.mu.Unlock()

	started := time.Now()
	err := l.reconciler.Reconcile(ctx, key)
	for _, notify := range waiting {
		notify(time.Since(started))
	}
	if !errors.Is(err, ErrRetry) {
		return err
	}
	name, _ := cache.ParseObjectName(key) // The reconciler has parsed it.
	l.retries.keys.AddAfter(name.AsNamespacedName(), RetryInterval)
	return fmt.Errorf("%w: %w", controller.NewSkipKey(key), err)
}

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
	// Workers is the number that each controller has. They mostly wait for the API server.
	Workers = 8

	// slowShare is the part of one worker's time that a slow lane may take.
	slowShare = 0.1

	// RetryInterval is the wait after a refusal that only a person can lift, such as a quota. The work queue's
	// own back-off grows to a quarter of an hour, which is too long to wait after a fix.
	RetryInterval = 5 * time.Second
)

// ErrRetry asks for another pass after RetryInterval. A controller that has Lanes makes it through a slow
// one, since a whole namespace may be failing alike.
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

// Slow adds a lane that rests nine times as long as its passes take. No lane waits for another.
func (l *Lanes) Slow() *Lane { return l.add(1, slowShare*rate.Limit(time.Second.Microseconds())) }

// Urgent adds a lane that never rests, but keeps the work queue short.
func (l *Lanes) Urgent() *Lane { return l.add(Workers/2, rate.Inf) }

func (l *Lanes) add(atOnce int, budget rate.Limit) *Lane {
	lane := newLane(l.impl.Name+"-lanes", budget)
	context.AfterFunc(l.ctx, lane.keys.ShutDown)
	for range atOnce {
		go lane.feed(l.ctx, l.pass)
	}
	return lane
}

// pass enqueues a key, and returns when its next pass has ended, or is slow but keeps no other key waiting.
func (l *Lanes) pass(key types.NamespacedName, spend func(time.Duration)) {
	// A standby would spend as much on skipping a resync as the leader does on its passes.
	if !l.IsLeaderFor(key) {
		return
	}
	ctx, end := context.WithCancel(l.ctx)
	defer end()
	l.mu.Lock()
	l.waiting[key.String()] = append(l.waiting[key.String()], func(took time.Duration) { spend(took); end() })
	l.mu.Unlock()
	l.impl.EnqueueKey(key)
	_ = wait.PollUntilContextCancel(ctx, maxPass, false, func(context.Context) (bool, error) { return l.impl.WorkQueue().Len() == 0, nil })
}

// Reconcile implements controller.Reconciler.
func (l *Lanes) Reconcile(ctx context.Context, key string) error {
	l.mu.Lock()
	waiting := l.waiting[key]
	delete(l.waiting, key)
	l.mu.Unlock()

	started := time.Now()
	err := l.reconciler.Reconcile(ctx, key)
	for _, tell := range waiting {
		tell(time.Since(started))
	}
	if !errors.Is(err, ErrRetry) {
		return err
	}
	name, _ := cache.ParseObjectName(key) // The reconciler has parsed it.
	l.retries.keys.AddAfter(name.AsNamespacedName(), RetryInterval)
	return fmt.Errorf("%w: %w", controller.NewSkipKey(key), err)
}

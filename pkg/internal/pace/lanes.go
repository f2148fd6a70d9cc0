package pace

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"knative.dev/pkg/controller"

	"stoke.dev/stoke/pkg/internal/election"
)

const (
	// Workers is the number that each controller has. They mostly wait for the API server.
	Workers = 8

	// slowShare is the part of one worker's time that a slow lane may take.
	slowShare = 0.2

	// RetryInterval is the wait after a refusal that only a person can lift, such as a quota. The work queue's
	// own back-off grows to a quarter of an hour, which is too long to wait after a fix.
	RetryInterval = 5 * time.Second
)

// ErrRetry asks for another pass after RetryInterval. A controller that has Lanes makes it through a slow
// one, since a whole namespace may be failing alike.
var ErrRetry = fmt.Errorf("refused for now: %w", controller.NewRequeueAfter(RetryInterval))

// Lanes stands in front of a controller's reconciler, to time the passes that its lanes ask for.
type Lanes struct {
	election.Reconciler

	ctx     context.Context // Lanes run until it ends.
	enqueue func(types.NamespacedName)
	retries *Lane

	mu      sync.Mutex
	waiting map[string][]chan<- time.Duration
}

// NewLanes must be called before impl runs.
func NewLanes(ctx context.Context, impl *controller.Impl) *Lanes {
	l := &Lanes{Reconciler: impl.Reconciler.(election.Reconciler), ctx: ctx, enqueue: impl.EnqueueKey, waiting: map[string][]chan<- time.Duration{}}
	l.retries, impl.Reconciler = l.Slow(), l
	return l
}

// Slow adds a lane that rests four times as long as its passes take. No lane waits for another.
func (l *Lanes) Slow() *Lane { return l.add(1, slowShare*rate.Limit(time.Second.Microseconds())) }

// Brisk adds a lane that never rests, but leaves half the workers free.
func (l *Lanes) Brisk() *Lane { return l.add(Workers/2, rate.Inf) }

func (l *Lanes) add(atOnce int, budget rate.Limit) *Lane {
	lane := &Lane{keys: workqueue.NewTypedDelayingQueue[types.NamespacedName](), budget: rate.NewLimiter(budget, int(maxPass.Microseconds()))}
	context.AfterFunc(l.ctx, lane.keys.ShutDown)
	for range atOnce {
		go lane.feed(l.ctx, l.start)
	}
	return lane
}

// start enqueues a key, and tells how long its next pass took.
func (l *Lanes) start(key types.NamespacedName) <-chan time.Duration {
	took := make(chan time.Duration, 1)
	l.mu.Lock()
	l.waiting[key.String()] = append(l.waiting[key.String()], took)
	l.mu.Unlock()
	l.enqueue(key)
	return took
}

// Reconcile implements controller.Reconciler.
func (l *Lanes) Reconcile(ctx context.Context, key string) error {
	l.mu.Lock()
	waiting := l.waiting[key]
	delete(l.waiting, key)
	l.mu.Unlock()

	started := time.Now()
	err := l.Reconciler.Reconcile(ctx, key)
	for _, took := range waiting {
		took <- time.Since(started)
	}
	if !errors.Is(err, ErrRetry) {
		return err
	}
	name, _ := cache.ParseObjectName(key) // The reconciler has parsed it.
	l.retries.keys.AddAfter(name.AsNamespacedName(), RetryInterval)
	return fmt.Errorf("%w: %w", controller.NewSkipKey(key), err)
}

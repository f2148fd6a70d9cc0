package backlog

import (
	"context"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// scanInterval is how often the store is searched for backlogs. The store announces each call, so a scan only makes up for
	// an announcement that was missed, and refreshes the metrics.
	scanInterval = 10 * time.Second

	reconnectInterval = time.Second

	// checkInterval is how soon a queue follows a change of its maxInFlight, and is taken from again after a failure.
	checkInterval = time.Second

	// idleTimeout is how long a queue with no calls is still taken from. After that it costs this process nothing.
	idleTimeout = 30 * time.Second
)

// Options are what a Dispatcher works with.
type Options struct {
	*Backlog

	// Owns reports whether this gateway is the one for a key. Only one gateway takes a function's calls, so that they start in
	// order, and so that only one reports the function's backlog.
	Owns func(key types.UID) bool

	// Serve takes a stored call through the gateway's stages.
	Serve func(namespace string, stored *callapi.Call, w http.ResponseWriter, r *http.Request)
}

// Dispatcher takes calls from the queues that this gateway owns. Each function has its own queue and its own limit, so no backlog
// stands in front of another function's call.
type Dispatcher struct {
	Options
	runs   *runs
	rescan chan struct{}

	// taking has a goroutine for each taker.
	taking sync.WaitGroup

	mu     sync.Mutex
	takers map[storage.Queue]*taker

	// counts are those of the owned queues at the last scan.
	counts map[storage.Queue]callapi.Counts
}

// taker takes one queue's calls.
type taker struct {
	stop        context.CancelFunc
	maxInFlight int32
	lastNeeded  time.Time
	hasEnded    bool
}

// NewDispatcher does not connect to the store.
func NewDispatcher(options Options) *Dispatcher {
	return &Dispatcher{Options: options, runs: newRuns(options), rescan: make(chan struct{}, 1), takers: map[storage.Queue]*taker{}}
}

// Rescan is called when the queues that this gateway owns may have changed.
func (d *Dispatcher) Rescan() {
	select {
	case d.rescan <- struct{}{}:
	default:
	}
}

// Run takes calls until terminating is closed, and returns once those that it has started have ended. The end of ctx cuts them off.
func (d *Dispatcher) Run(ctx context.Context, terminating <-chan struct{}) {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	accepting, stop := context.WithCancel(ctx)
	defer stop()
	d.runs.start(ctx, accepting.Done(), abandon)
	go wait.UntilWithContext(accepting, d.check, checkInterval)
	// The watch outlasts accepting, because a call that still runs can be cancelled.
	go wait.UntilWithContext(ctx, func(ctx context.Context) { d.watch(ctx, accepting) }, reconnectInterval)

	select {
	case <-terminating:
	case <-ctx.Done():
	}
	// Under the lock, so that no taker starts after the wait has begun.
	d.mu.Lock()
	stop()
	d.mu.Unlock()
	d.taking.Wait()
	d.runs.wait()
}

// watch returns when the connection to the store ends, or if there is none.
func (d *Dispatcher) watch(ctx, accepting context.Context) {
	closed, err := d.Store.WatchCalls(ctx, storage.CallWatcher{
		OnDue:     func(queue storage.Queue) { d.need(accepting, queue) },
		OnCancel:  d.runs.cancel,
		IsRunning: d.runs.isRunning,
	})
	if err != nil {
		d.logger.Debugw("Async calls wait for the store", zap.Error(err))
		return
	}
	for {
		d.scan(accepting)
		select {
		case <-ctx.Done():
			return
		case <-closed:
			return
		case <-d.rescan:
		case <-time.After(scanInterval):
		}
	}
}

// scan goes on after a namespace that cannot be read.
func (d *Dispatcher) scan(ctx context.Context) {
	owned := map[storage.Queue]callapi.Counts{}
	owners, err := d.Store.CallOwners(ctx)
	for _, owner := range owners {
		if !d.IsCurrent(owner.Namespace) {
			continue
		}
		all, failure := d.In(owner.Namespace).Counts(ctx)
		if failure != nil {
			err = failure
		}
		for function, counts := range all {
			queue := storage.Queue{Namespace: owner.Namespace, Function: function}
			if d.owns(queue) {
				owned[queue] = counts
			}
			if counts.Queued+counts.Running > 0 {
				d.need(ctx, queue)
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		d.logger.Warnw("Not all backlogs of async calls can be read now", zap.Error(err))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.counts = owned
}

// owns gives a function's calls to the gateway that also holds it to maxRequestsPerPod, so that they need no second hop.
func (d *Dispatcher) owns(queue storage.Queue) bool {
	key := types.UID(keyOf(queue).String())
	if s := d.Services.ByKey(keyOf(queue)); s != nil {
		key = s.UID
	}
	return d.Owns(key) && d.IsCurrent(queue.Namespace)
}

// need notes that a queue has a call, and takes from it if it is this gateway's.
func (d *Dispatcher) need(ctx context.Context, queue storage.Queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.takers[queue]; t != nil {
		t.lastNeeded = time.Now()
	} else if d.owns(queue) {
		d.startTaker(ctx, queue, time.Now())
	}
}

// startTaker needs the lock.
func (d *Dispatcher) startTaker(ctx context.Context, queue storage.Queue, lastNeeded time.Time) {
	if ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(ctx)
	t := &taker{stop: stop, maxInFlight: d.SettingsOf(keyOf(queue)).MaxInFlight, lastNeeded: lastNeeded}
	d.takers[queue] = t
	d.taking.Go(func() {
		runner := d.runs.newRunner(queue)
		err := d.Store.Calls(queue.Namespace).Take(ctx, queue.Function, t.maxInFlight, func(lease *storage.Lease) { d.runs.add(queue, runner, lease) })
		if ctx.Err() == nil {
			d.logger.Debugw("A queue of async calls cannot be read now", "namespace", queue.Namespace.Name, "service", queue.Function, zap.Error(err))
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		t.hasEnded = true
	})
}

// check stops the takers that are not needed, and replaces those that have failed or are out of date. A scan keeps a queue needed
// for as long as it has any call.
func (d *Dispatcher) check(ctx context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for queue, t := range d.takers {
		switch {
		case !d.owns(queue) || time.Since(t.lastNeeded) > idleTimeout:
			t.stop()
			delete(d.takers, queue)
		case t.hasEnded || t.maxInFlight != d.SettingsOf(keyOf(queue)).MaxInFlight:
			t.stop()
			d.startTaker(ctx, queue, t.lastNeeded)
		}
	}
}

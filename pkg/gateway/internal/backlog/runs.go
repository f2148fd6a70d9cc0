package backlog

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/async"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

const (
	renewInterval = storage.CallLease / 5

	// abandonTimeout is how long a terminating gateway keeps its calls while it cannot reach the store. It allows for the store to
	// restart in the same upgrade, and ends the wait when Stoke is uninstalled.
	abandonTimeout = 90 * time.Second
)

// runs are the calls that this gateway has leased.
type runs struct {
	Options

	// ctx and stopping are set by start.
	ctx      context.Context
	stopping <-chan struct{}

	group sync.WaitGroup

	mu    sync.Mutex
	byKey map[runKey]*run
}

// runKey names a record, and not only a call, whose next record may arrive before the run of the last has returned.
type runKey struct {
	id       string
	sequence uint64
}

type run struct {
	queue  storage.Queue
	lease  *storage.Lease
	cancel context.CancelFunc

	// isOurs is false while another gateway may still be running the record.
	isOurs atomic.Bool
}

func newRuns(options Options) *runs {
	return &runs{Options: options, byKey: map[runKey]*run{}}
}

// start renews the leases until ctx ends. It calls abandon if stopping is closed and the store stays out of reach.
func (r *runs) start(ctx context.Context, stopping <-chan struct{}, abandon func()) {
	r.ctx, r.stopping = ctx, stopping
	renewed := time.Now()
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if r.renew(ctx) == nil {
			renewed = time.Now()
		}
		select {
		case <-stopping:
			if time.Since(renewed) > abandonTimeout {
				abandon()
			}
		default:
		}
	}, renewInterval)
}

func (r *runs) renew(ctx context.Context) (err error) {
	r.mu.Lock()
	all := slices.Collect(maps.Values(r.byKey))
	r.mu.Unlock()
	for _, each := range all {
		if !r.IsCurrent(each.queue.Namespace) {
			each.cancel()
		} else if err == nil {
			err = each.lease.Renew(ctx)
		}
	}
	return err
}

// add starts a run, unless this gateway is already running the record. A store that has restarted leases it out again.
func (r *runs) add(queue storage.Queue, runner async.Runner, lease *storage.Lease) {
	key := runKey{lease.Call.ID, lease.Call.Sequence}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey[key] != nil {
		return
	}
	ctx, cancel := context.WithCancel(r.ctx)
	added := &run{queue: queue, lease: lease, cancel: cancel}
	r.byKey[key] = added
	r.group.Go(func() {
		defer cancel()
		added.complete(ctx, runner)
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.byKey, key)
	})
}

// complete leaves the record to a gateway that is still running it, as one that is terminating may be in an upgrade.
func (r *run) complete(ctx context.Context, runner async.Runner) {
	if r.lease.Lapsed > 0 && r.lease.IsRunElsewhere(ctx) {
		return
	}
	r.isOurs.Store(true)
	if runner.Run(ctx, r.lease.Call, r.lease.Lapsed) == nil {
		_ = r.lease.Finish(ctx) // If this fails, the record is leased again, and is found to be out of date.
	}
}

func (r *runs) isRunning(id string, sequence uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.byKey[runKey{id, sequence}]
	return found != nil && found.isOurs.Load()
}

func (r *runs) newRunner(queue storage.Queue) async.Runner {
	namespace := queue.Namespace.Name
	return async.Runner{
		Store:    newYieldingStore(r.Store.Calls(queue.Namespace), r.waitingIn(queue.Namespace)),
		Stopping: r.stopping,
		SettingsOf: func(function string) async.Settings {
			return r.SettingsOf(types.NamespacedName{Namespace: namespace, Name: function})
		},
		Serve: func(stored *callapi.Call, w http.ResponseWriter, request *http.Request) {
			r.Serve(namespace, stored, w, request)
		},
		OnAttempt: func(_ *callapi.Call, result delivery.Result) {
			if s := r.Services.ByKey(keyOf(queue)); s != nil {
				s.Usage.CountAttempt(string(result.Outcome))
			}
		},
		OnStoreError: r.logStoreError,
	}
}

// cancel cuts off the attempt at a call that a user has cancelled.
func (r *runs) cancel(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, each := range r.byKey {
		if key.id == id {
			each.cancel()
		}
	}
}

// wait returns when all runs have. None may be added meanwhile.
func (r *runs) wait() { r.group.Wait() }

// Package pace spreads out a change that touches many objects, so that it holds up nothing else.
package pace

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"stoke.dev/stoke/pkg/internal/index"
)

// maxPass is how long a lane waits for one pass. It is also the work that a lane may do without a rest, so a
// change to a few objects is not slowed at all.
const maxPass = 100 * time.Millisecond

// Lane holds keys back from a work queue. The slow lane in pkg empties into the same line as the fast one,
// so a new object would wait behind a whole resync, which would also take all the CPU that it could get.
type Lane struct {
	keys workqueue.TypedDelayingInterface[types.NamespacedName]

	// budget is in microseconds of passes, so keys that cost no write go by quickly.
	budget *rate.Limiter
}

// feed hands keys to start one at a time, each when the pass of the last has ended.
func (l *Lane) feed(ctx context.Context, start func(types.NamespacedName) <-chan time.Duration) {
	for key, stopped := l.keys.Get(); !stopped && ctx.Err() == nil; key, stopped = l.keys.Get() {
		var took time.Duration
		select {
		case took = <-start(key):
		case <-time.After(maxPass):
		case <-ctx.Done():
		}
		l.keys.Done(key)
		_ = l.budget.WaitN(ctx, int(min(took, maxPass).Microseconds())) // It fails only at shutdown.
	}
}

// EnqueueKey adds a key to the lane.
func (l *Lane) EnqueueKey(key types.NamespacedName) { l.keys.Add(key) }

// Enqueue adds an object's key to the lane.
func (l *Lane) Enqueue(obj any) { l.keys.Add(index.KeyOf(obj.(metav1.Object))) }

// Resync returns a function that adds every key of an informer: a global resync.
func (l *Lane) Resync(informer cache.SharedInformer) func() {
	return func() {
		for _, obj := range informer.GetStore().List() {
			l.Enqueue(obj)
		}
	}
}

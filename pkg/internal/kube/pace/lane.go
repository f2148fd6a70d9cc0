// Package pace spreads out the work of a change that touches many objects, so that it does not delay other work.
package pace

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"stoke.dev/stoke/pkg/internal/kube/index"
)

// maxCharge is the most that a single pass is charged to a lane's budget. It is also the budget's burst size: a lane may do
// this much work without resting, so a change to a few objects is not slowed at all.
const maxCharge = 100 * time.Millisecond

// Lane holds keys back from a controller's work queue, and feeds them to it gradually. The slow lane of knative.dev/pkg is
// no substitute, because it drains into the same queue as the fast lane. A new object would wait there behind a whole
// resync, and the resync would take all the CPU that it could get.
type Lane struct {
	keys workqueue.TypedDelayingInterface[types.NamespacedName]

	// budget limits the time spent in passes, in microseconds. It counts time and not keys, so that keys
	// whose passes write nothing go by quickly.
	budget *rate.Limiter
}

// newLane returns a lane that appears under the given name in the work queue metrics.
func newLane(name string, budget rate.Limit) *Lane {
	order := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[types.NamespacedName]{Name: name, Queue: &fairQueue{names: map[string][]string{}}})
	return &Lane{
		keys:   workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[types.NamespacedName]{Queue: order}),
		budget: rate.NewLimiter(budget, int(maxCharge.Microseconds())),
	}
}

// feed calls enqueueAndWait for one key at a time, pausing whenever the lane's budget is overspent.
func (l *Lane) feed(ctx context.Context, enqueueAndWait func(key types.NamespacedName, spend func(time.Duration))) {
	spend := func(took time.Duration) { l.budget.ReserveN(time.Now(), int(min(took, maxCharge).Microseconds())) }
	// Asking for nothing waits just until the budget is no longer overspent.
	for l.budget.WaitN(ctx, 0) == nil {
		key, stopped := l.keys.Get()
		if stopped {
			return
		}
		enqueueAndWait(key, spend)
		l.keys.Done(key)
	}
}

// EnqueueKey adds a key to the lane.
func (l *Lane) EnqueueKey(key types.NamespacedName) { l.keys.Add(key) }

// Enqueue adds an object's key to the lane.
func (l *Lane) Enqueue(obj any) { l.keys.Add(index.KeyOf(obj.(metav1.Object))) }

// Resync returns a function that performs a global resync, by adding every key of an informer to the lane.
func (l *Lane) Resync(informer cache.SharedInformer) func() {
	return func() {
		for _, obj := range informer.GetStore().List() {
			l.Enqueue(obj)
		}
	}
}

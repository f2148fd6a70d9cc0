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

	"stoke.dev/stoke/pkg/internal/kube/index"
)

// maxPass is the most that one pass counts for. It is also the work that a lane may do without a rest, so a
// change to a few objects is not slowed at all.
const maxPass = 100 * time.Millisecond

// Lane holds keys back from a work queue. The slow lane in pkg empties into the same line as the fast one,
// so a new object would wait behind a whole resync, which would also take all the CPU that it could get.
type Lane struct {
	keys workqueue.TypedDelayingInterface[types.NamespacedName]

	// budget is in microseconds of passes, so keys that cost no write go by quickly.
	budget *rate.Limiter
}

// newLane takes the name that it has in the work queues' metrics.
func newLane(name string, budget rate.Limit) *Lane {
	order := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[types.NamespacedName]{Name: name, Queue: &fairQueue{names: map[string][]string{}}})
	return &Lane{
		keys:   workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[types.NamespacedName]{Queue: order}),
		budget: rate.NewLimiter(budget, int(maxPass.Microseconds())),
	}
}

// feed passes on one key at a time, while the lane is not in debt.
func (l *Lane) feed(ctx context.Context, pass func(key types.NamespacedName, spend func(time.Duration))) {
	spend := func(took time.Duration) { l.budget.ReserveN(time.Now(), int(min(took, maxPass).Microseconds())) }
	for l.budget.WaitN(ctx, 0) == nil {
		key, stopped := l.keys.Get()
		if stopped {
			return
		}
		pass(key, spend)
		l.keys.Done(key)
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

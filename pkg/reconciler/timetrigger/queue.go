package timetrigger

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
)

// urgentFirst is a workqueue.Queue that hands out urgent keys before the rest. Two separate work queues would not do,
// because a key that was in both could be processed by two workers at once.
type urgentFirst struct {
	isUrgent     func(types.NamespacedName) bool
	urgent, rest []types.NamespacedName
}

// newUrgentFirstQueue calls isUrgent, under the queue's lock, each time that a key is added.
func newUrgentFirstQueue(isUrgent func(types.NamespacedName) bool) workqueue.TypedRateLimitingInterface[types.NamespacedName] {
	type key = types.NamespacedName
	ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Queue: &urgentFirst{isUrgent: isUrgent}})
	return workqueue.NewTypedRateLimitingQueueWithConfig(workqueue.DefaultTypedControllerRateLimiter[key](), workqueue.TypedRateLimitingQueueConfig[key]{
		DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{Queue: ordered}),
	})
}

func (q *urgentFirst) Len() int { return len(q.urgent) + len(q.rest) }

func (q *urgentFirst) Push(key types.NamespacedName) {
	if q.isUrgent(key) {
		q.urgent = append(q.urgent, key)
	} else {
		q.rest = append(q.rest, key)
	}
}

// Touch is called when a key that is already queued is added again. The key may have become urgent since.
func (q *urgentFirst) Touch(key types.NamespacedName) {
	if !q.isUrgent(key) {
		return
	}
	if i := slices.Index(q.rest, key); i >= 0 {
		q.urgent, q.rest = append(q.urgent, key), slices.Delete(q.rest, i, i+1)
	}
}

func (q *urgentFirst) Pop() (key types.NamespacedName) {
	if len(q.urgent) > 0 {
		key, q.urgent = q.urgent[0], q.urgent[1:]
	} else {
		key, q.rest = q.rest[0], q.rest[1:]
	}
	return key
}

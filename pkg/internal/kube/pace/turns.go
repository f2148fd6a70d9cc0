package pace

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Turns makes objects take turns at a costly operation. Each namespace has its own queue, so that one tenant's large rollout
// does not delay other tenants. The zero value is ready to use.
type Turns struct {
	mu     sync.Mutex
	queues map[string]*turnQueue
}

type turnQueue struct {
	waiting  []string
	lastTurn time.Time
}

// Wait returns how long a key must wait for its turn, without blocking. A result of 0 is the turn itself, and uses it up.
// Asking again does not move a key to the back of the queue, but a key that fails to ask in time can be overtaken. The turns
// in a namespace are at least interval apart.
func (t *Turns) Wait(key types.NamespacedName, now time.Time, interval time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[string]*turnQueue{}
	}
	maps.DeleteFunc(t.queues, func(_ string, q *turnQueue) bool { return len(q.waiting) == 0 && now.Sub(q.lastTurn) >= interval })
	q := t.queues[key.Namespace]
	if q == nil {
		t.queues[key.Namespace] = &turnQueue{lastTurn: now}
		return 0
	}

	position := slices.Index(q.waiting, key.Name)
	if position < 0 {
		position, q.waiting = len(q.waiting), append(q.waiting, key.Name)
	}
	if wait := q.lastTurn.Add(time.Duration(position+1) * interval).Sub(now); wait > 0 {
		return wait
	}
	q.waiting, q.lastTurn = slices.Delete(q.waiting, position, position+1), now
	return 0
}

// Forget removes a key from its namespace's queue.
func (t *Turns) Forget(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q := t.queues[key.Namespace]; q != nil {
		q.waiting = slices.DeleteFunc(q.waiting, func(name string) bool { return name == key.Name })
	}
}

// ForgetAll removes the matching keys from every queue.
func (t *Turns) ForgetAll(matches func(types.NamespacedName) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for namespace, q := range t.queues {
		q.waiting = slices.DeleteFunc(q.waiting, func(name string) bool { return matches(types.NamespacedName{Namespace: namespace, Name: name}) })
	}
}

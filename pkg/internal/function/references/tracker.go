package references

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Tracker remembers what each key of one reconciler read in its last pass, and enqueues the key when
// any of that changes, appears or goes.
type Tracker struct {
	cache   *Cache
	enqueue func(types.NamespacedName)

	mu   sync.Mutex
	read map[types.NamespacedName]sets.Set[ref]
}

type reader struct {
	tracker *Tracker
	key     types.NamespacedName
}

// NewTracker returns a Tracker whose enqueue must not block.
func (c *Cache) NewTracker(enqueue func(types.NamespacedName)) *Tracker {
	return &Tracker{cache: c, enqueue: enqueue, read: map[types.NamespacedName]sets.Set[ref]{}}
}

// Pass is the reads of one reconcile pass. As with a work queue, a key has one at a time.
type Pass struct {
	reader
	read sets.Set[ref]
}

// Begin starts a pass, which must be ended.
func (t *Tracker) Begin(key types.NamespacedName) *Pass {
	return &Pass{reader: reader{t, key}, read: sets.New[ref]()}
}

// Forget lets go of all that a key has read.
func (t *Tracker) Forget(key types.NamespacedName) { t.Begin(key).End() }

// ForgetAll lets go of all that the matching keys have read.
func (t *Tracker) ForgetAll(matches func(types.NamespacedName) bool) {
	t.mu.Lock()
	keys := slices.Collect(maps.Keys(t.read))
	t.mu.Unlock()
	for _, key := range keys {
		if matches(key) {
			t.Forget(key)
		}
	}
}

// Read returns an object of the key's own namespace.
func (p *Pass) Read(ctx context.Context, kind Kind, name string) (Content, error) {
	r := ref{scope{kind, p.key.Namespace}, name}
	p.read.Insert(r)
	return p.tracker.cache.read(ctx, r, p.reader)
}

// End lets go of what the last pass read and this one did not.
func (p *Pass) End() {
	t := p.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.read[p.key].Difference(p.read) {
		t.cache.release(r, p.reader)
	}
	if t.read[p.key] = p.read; len(p.read) == 0 {
		delete(t.read, p.key)
	}
}

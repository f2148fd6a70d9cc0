package references

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Tracker remembers which objects each key of one reconciler read in its last pass. It enqueues the key when one of them
// is created, changed or deleted.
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

// NewTracker returns a Tracker that calls enqueue, which must not block.
func (c *Cache) NewTracker(enqueue func(types.NamespacedName)) *Tracker {
	return &Tracker{cache: c, enqueue: enqueue, read: map[types.NamespacedName]sets.Set[ref]{}}
}

// Pass records the reads of one reconcile pass. A key may have only one Pass at a time, which a work queue guarantees.
type Pass struct {
	reader
	read sets.Set[ref]
}

// Begin starts a pass. The caller must call End.
func (t *Tracker) Begin(key types.NamespacedName) *Pass {
	return &Pass{reader: reader{t, key}, read: sets.New[ref]()}
}

// Forget releases every object that a key has read.
func (t *Tracker) Forget(key types.NamespacedName) { t.Begin(key).End() }

// ForgetAll calls Forget for each key that matches.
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

// End releases the objects that the key's previous pass read and this pass did not.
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

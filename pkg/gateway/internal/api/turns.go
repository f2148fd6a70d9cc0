package api

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// turns limits how many callers of each key work at once. It holds nothing for a key that has none.
type turns struct {
	limit int64

	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	*semaphore.Weighted
	callers int
}

func newTurns(limit int64) *turns { return &turns{limit: limit, lines: map[string]*line{}} }

// await returns the function that ends the caller's turn.
func (t *turns) await(ctx context.Context, key string) (done func(), _ error) {
	t.mu.Lock()
	if t.lines[key] == nil {
		t.lines[key] = &line{Weighted: semaphore.NewWeighted(t.limit)}
	}
	l := t.lines[key]
	l.callers++
	t.mu.Unlock()

	leave := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if l.callers--; l.callers == 0 {
			delete(t.lines, key)
		}
	}
	if err := l.Acquire(ctx, 1); err != nil {
		leave()
		return nil, err
	}
	return func() { l.Release(1); leave() }, nil
}

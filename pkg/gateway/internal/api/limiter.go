package api

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// limiter limits the number of concurrent callers for each key. It keeps no state for a key that has no callers.
type limiter struct {
	limit int64

	mu    sync.Mutex
	byKey map[string]*sharedSemaphore
}

type sharedSemaphore struct {
	*semaphore.Weighted
	callers int
}

func newLimiter(limit int64) *limiter {
	return &limiter{limit: limit, byKey: map[string]*sharedSemaphore{}}
}

// acquire returns the function that releases the key.
func (l *limiter) acquire(ctx context.Context, key string) (done func(), _ error) {
	l.mu.Lock()
	if l.byKey[key] == nil {
		l.byKey[key] = &sharedSemaphore{Weighted: semaphore.NewWeighted(l.limit)}
	}
	s := l.byKey[key]
	s.callers++
	l.mu.Unlock()

	leave := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if s.callers--; s.callers == 0 {
			delete(l.byKey, key)
		}
	}
	if err := s.Acquire(ctx, 1); err != nil {
		leave()
		return nil, err
	}
	return func() { s.Release(1); leave() }, nil
}

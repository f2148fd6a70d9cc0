package collect

import (
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// shareLifetime is how long a share outlives its last pod. It is longer than the buckets take to refill, so a function gains
// nothing by crashing.
const shareLifetime = 2 * time.Minute

// namespaceShare is what the pods of one namespace have in common.
type namespaceShare struct {
	bytes  *budget
	buffer *semaphore.Weighted

	// polls is held by the one pod of the namespace that waits for Limits.Polls.
	polls *semaphore.Weighted

	// mu is held during a trim, which makes the namespace's other writers wait until there is room again.
	mu             sync.Mutex
	bytesSinceTrim int64
}

// shares holds one value for each key that is in use.
type shares[T any] struct {
	create func() T

	mu    sync.Mutex
	byKey map[string]*share[T]
}

type share[T any] struct {
	value T
	users int
}

func newShares[T any](create func() T) *shares[T] {
	return &shares[T]{create: create, byKey: map[string]*share[T]{}}
}

func (s *shares[T]) join(key string) (_ T, leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey[key] == nil {
		s.byKey[key] = &share[T]{value: s.create()}
	}
	joined := s.byKey[key]
	joined.users++
	return joined.value, func() {
		time.AfterFunc(shareLifetime, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if joined.users--; joined.users == 0 {
				delete(s.byKey, key)
			}
		})
	}
}

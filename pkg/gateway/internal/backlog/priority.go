package backlog

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/async"
)

// The store syncs a namespace's writes one by one, in the order in which they came. In a burst, a caller that waits for its 202
// would stand behind maxInFlight results. The two stores of this file give such callers priority.
const (
	// resultsAtOnce is how many of one function's results are written at a time. It hides the delay of a store that is far away.
	resultsAtOnce = 8

	// burstThreshold is how many callers must be waiting for the store before results are written only one at a time.
	burstThreshold = 8
)

// acceptingStore counts the callers that are waiting for a write.
type acceptingStore struct {
	async.Store
	waiting *atomic.Int32
}

func (s acceptingStore) Create(ctx context.Context, call *callapi.Call) error {
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	return s.Store.Create(ctx, call)
}

// yieldingStore records the ends of one function's attempts.
type yieldingStore struct {
	async.Store
	waiting *atomic.Int32
	writes  *semaphore.Weighted
}

func newYieldingStore(store async.Store, waiting *atomic.Int32) yieldingStore {
	return yieldingStore{Store: store, waiting: waiting, writes: semaphore.NewWeighted(resultsAtOnce)}
}

func (s yieldingStore) Replace(ctx context.Context, old, next *callapi.Call) error {
	weight := int64(1)
	if s.waiting.Load() >= burstThreshold {
		weight = resultsAtOnce
	}
	if err := s.writes.Acquire(ctx, weight); err != nil {
		return err
	}
	defer s.writes.Release(weight)
	return s.Store.Replace(ctx, old, next)
}

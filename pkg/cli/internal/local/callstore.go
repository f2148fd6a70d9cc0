package local

import (
	"context"
	"slices"
	"sync"
	"time"

	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// maxCallBytes stands in for call-bytes of config-store.
	maxCallBytes = 256 << 20

	// recordBytes is about what a call takes besides its bodies.
	recordBytes = 1 << 10
)

// callStore is an async.Describer that keeps calls in memory.
type callStore struct {
	// onQueued is called when a record becomes due. It must not block.
	onQueued func(*callapi.Call)

	mu       sync.Mutex
	calls    map[callapi.Ref]*callapi.Call
	blobs    map[string][][]byte
	keys     *utilcache.Expiring
	running  map[uint64]bool
	sequence uint64
	bytes    int64
}

func newCallStore(onQueued func(*callapi.Call)) *callStore {
	return &callStore{onQueued: onQueued, calls: map[callapi.Ref]*callapi.Call{}, blobs: map[string][][]byte{}, keys: utilcache.NewExpiring(), running: map[uint64]bool{}}
}

func (s *callStore) Space(context.Context) (used, limit int64, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bytes, maxCallBytes, nil
}

func (s *callStore) ClaimKey(_ context.Context, hash string, ref callapi.Ref, lifetime time.Duration) (callapi.Ref, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first, ok := s.keys.Get(hash); ok {
		return first.(callapi.Ref), nil
	}
	s.keys.Set(hash, ref, lifetime)
	return ref, nil
}

func (s *callStore) Get(_ context.Context, ref callapi.Ref) (*callapi.Call, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if call := s.calls[ref]; call != nil {
		return new(*call), nil
	}
	return nil, callapi.ErrNotFound
}

func (s *callStore) Describe(ctx context.Context, ref callapi.Ref) (*callapi.Call, error) {
	call, err := s.Get(ctx, ref)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.running[call.Sequence] {
		call.State = callapi.Running
	}
	return call, err
}

// markRunning returns the function that takes the mark off.
func (s *callStore) markRunning(call *callapi.Call) (unmark func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[call.Sequence] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, call.Sequence)
	}
}

func (s *callStore) Create(ctx context.Context, call *callapi.Call) error {
	return s.Replace(ctx, &callapi.Call{}, call)
}

func (s *callStore) Replace(_ context.Context, old, next *callapi.Call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.calls[next.Ref]
	if current != nil && current.Sequence != old.Sequence || current == nil && old.Sequence != 0 {
		return callapi.ErrConflict
	}
	s.sequence++
	next.Sequence = s.sequence
	stored := *next
	s.calls[next.Ref], s.bytes = &stored, s.bytes+sizeOf(&stored)-sizeOf(current)
	switch stored.State {
	case callapi.Queued:
		s.onQueued(&stored)
	case callapi.Delayed:
		queued := stored
		queued.State = callapi.Queued
		time.AfterFunc(time.Until(stored.Due), func() { _ = s.Replace(context.Background(), &stored, &queued) }) // Nothing else changes it.
	default:
		time.AfterFunc(time.Until(stored.KeepUntil), func() { s.remove(&stored) })
	}
	return nil
}

func sizeOf(call *callapi.Call) int64 {
	if call == nil {
		return 0
	}
	return recordBytes + call.Request.Body.Size + call.ReplyBody().Size
}

func (s *callStore) remove(call *callapi.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes -= sizeOf(call)
	delete(s.calls, call.Ref)
	delete(s.blobs, call.Request.Body.Blob)
	delete(s.blobs, call.ReplyBody().Blob)
}

// PutChunk relies on being given a blob's chunks in order.
func (s *callStore) PutChunk(_ context.Context, _ callapi.Ref, blob string, _ int, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[blob] = append(s.blobs[blob], slices.Clone(data))
	return nil
}

func (s *callStore) GetChunk(_ context.Context, _ callapi.Ref, blob string, index int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if chunks := s.blobs[blob]; index < len(chunks) {
		return chunks[index], nil
	}
	return nil, callapi.ErrNotFound
}

func (s *callStore) DeleteBlob(_ context.Context, _ callapi.Ref, blob string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.blobs, blob)
	return nil
}

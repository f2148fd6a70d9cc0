package async

import (
	"context"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// A namespace that is full of queued calls must still be able to run them, so their replies may take it past call-bytes. These are
// the multiples of call-bytes at which no further attempt starts, and at which the replies of those under way are cut short.
const (
	attemptFactor = 2
	replyFactor   = 3
)

const spaceObstacle = "the namespace's calls and results take up twice call-bytes of config-store"

// IsOutOfSpace takes what Store.Space returns, and reports whether calls must wait for room.
func IsOutOfSpace(used, limit int64) bool { return used/attemptFactor > limit }

// limitedStore refuses a write that would take a namespace past a multiple of call-bytes. Each write is checked, because any number
// of bodies may begin while there is room for one.
type limitedStore struct {
	Store
	factor int64
}

func (s limitedStore) checkRoom(ctx context.Context, bytes int64) error {
	used, limit, err := s.Space(ctx)
	if err == nil && (used+bytes)/s.factor >= limit {
		return errNamespaceFull(limit)
	}
	return err
}

func (s limitedStore) PutChunk(ctx context.Context, ref callapi.Ref, blob string, index int, data []byte) error {
	if err := s.checkRoom(ctx, int64(len(data))); err != nil {
		return err
	}
	return s.Store.PutChunk(ctx, ref, blob, index, data)
}

func (s limitedStore) Create(ctx context.Context, call *callapi.Call) error {
	if err := s.checkRoom(ctx, int64(len(call.Request.Body.Inline))); err != nil {
		return err
	}
	return s.Store.Create(ctx, call)
}

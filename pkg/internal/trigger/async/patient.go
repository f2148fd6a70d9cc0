package async

import (
	"context"
	"errors"
	"time"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const storeRetryInterval = 500 * time.Millisecond

// patientStore waits out a store that is down, so that work which has been done is not done again. Its methods return only an
// answer about the call, or the end of their context.
type patientStore struct {
	Store

	// onError is told of each failure.
	onError func(error)
}

func (s patientStore) persist(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil || errors.Is(err, callapi.ErrNotFound) || errors.Is(err, callapi.ErrConflict) || ctx.Err() != nil {
			return err
		}
		s.onError(err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(storeRetryInterval):
		}
	}
}

func (s patientStore) Space(ctx context.Context) (used, limit int64, err error) {
	err = s.persist(ctx, func() (err error) {
		used, limit, err = s.Store.Space(ctx)
		return err
	})
	return used, limit, err
}

func (s patientStore) Get(ctx context.Context, ref callapi.Ref) (call *callapi.Call, err error) {
	err = s.persist(ctx, func() (err error) {
		call, err = s.Store.Get(ctx, ref)
		return err
	})
	return call, err
}

func (s patientStore) GetChunk(ctx context.Context, ref callapi.Ref, blob string, index int) (data []byte, err error) {
	err = s.persist(ctx, func() (err error) {
		data, err = s.Store.GetChunk(ctx, ref, blob, index)
		return err
	})
	return data, err
}

func (s patientStore) Create(ctx context.Context, call *callapi.Call) error {
	return s.persist(ctx, func() error { return s.Store.Create(ctx, call) })
}

func (s patientStore) Replace(ctx context.Context, old, next *callapi.Call) error {
	return s.persist(ctx, func() error { return s.Store.Replace(ctx, old, next) })
}

func (s patientStore) PutChunk(ctx context.Context, ref callapi.Ref, blob string, index int, data []byte) error {
	return s.persist(ctx, func() error { return s.Store.PutChunk(ctx, ref, blob, index, data) })
}

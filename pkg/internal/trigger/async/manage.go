package async

import (
	"context"
	"errors"
	"net/http"
	"time"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// Retry queues a dead letter again, with further headers. It returns callapi.ErrWrongState for any other call.
func Retry(ctx context.Context, store Store, ref callapi.Ref, header http.Header, settings Settings) (*callapi.Call, error) {
	return change(ctx, store, ref, func(call *callapi.Call) *callapi.Call {
		if call.State != callapi.Failed {
			return nil
		}
		return revive(*call, header, settings, time.Now())
	})
}

// Cancel ends a call, or returns callapi.ErrWrongState if it has ended. The result of an attempt that is under way is dropped.
func Cancel(ctx context.Context, store Store, ref callapi.Ref, settings Settings) (*callapi.Call, error) {
	return change(ctx, store, ref, func(call *callapi.Call) *callapi.Call {
		if call.State.HasEnded() {
			return nil
		}
		return end(*call, callapi.Cancelled, nil, settings, time.Now())
	})
}

// change starts again if the call moves on meanwhile. decide returns nil for a call that it cannot change.
func change(ctx context.Context, store Store, ref callapi.Ref, decide func(*callapi.Call) *callapi.Call) (*callapi.Call, error) {
	for {
		old, err := store.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		next := decide(old)
		if next == nil {
			return nil, callapi.ErrWrongState
		}
		if err := store.Replace(ctx, old, next); errors.Is(err, callapi.ErrConflict) {
			continue
		} else if err != nil {
			return nil, err
		}
		deleteUnused(ctx, store, next, old.Request.Body, old.ReplyBody())
		return next, nil
	}
}

// deleteUnused deletes those of the bodies that a call's current record does not use.
func deleteUnused(ctx context.Context, store Store, current *callapi.Call, bodies ...callapi.Body) {
	for _, body := range bodies {
		if !current.Uses(body.Blob) {
			deleteBody(ctx, store, current.Ref, body)
		}
	}
}

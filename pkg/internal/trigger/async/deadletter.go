package async

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// AddDeadLetter stores an event that has failed for good as a call that has. The call needs its Ref, EventTrigger, Request, Attempts
// and Error. Only call-bytes limits the body, because an event that fitted nowhere could never be acknowledged. Its error is a *Refusal,
// or else comes from the store.
func AddDeadLetter(ctx context.Context, store Store, call callapi.Call, body io.Reader) (err error) {
	store, now := limitedStore{Store: store, factor: 1}, time.Now()
	if call.Request.Body, _, err = writeBodyUpTo(ctx, store, call.Ref, body, math.MaxInt64-1); err != nil {
		deleteBody(ctx, store, call.Ref, call.Request.Body)
		return err
	}
	call.Accepted, call.Due, call.Expires = now, now, now
	if err = create(ctx, store, end(call, callapi.Failed, nil, Settings{}, now)); errors.Is(err, callapi.ErrConflict) {
		// This is a repeat of a request whose reply was lost. A sweep removes the second copy of the body.
		_, err = store.Get(ctx, call.Ref)
	}
	return err
}

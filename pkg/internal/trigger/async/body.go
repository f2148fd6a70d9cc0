package async

import (
	"bytes"
	"context"
	"errors"
	"io"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// maxInlineBytes is the largest body that is part of its record. A dead letter has two bodies and two sets of headers, which
	// must fit in one message.
	maxInlineBytes = 32 << 10

	// chunkBytes is how much of a larger body one call holds in memory at a time.
	chunkBytes = 256 << 10
)

// readError is a failure of the reader whose bytes were to be stored, and not of the store.
type readError struct{ error }

// writeBody stores at most MaxBodyBytes, and reports whether the reader had more. With an error too, it returns a Body that can
// be deleted.
func writeBody(ctx context.Context, store Store, ref callapi.Ref, from io.Reader) (body callapi.Body, hasMore bool, _ error) {
	return writeBodyUpTo(ctx, store, ref, from, MaxBodyBytes)
}

func writeBodyUpTo(ctx context.Context, store Store, ref callapi.Ref, from io.Reader, limit int64) (body callapi.Body, hasMore bool, _ error) {
	start, err := io.ReadAll(io.LimitReader(from, maxInlineBytes+1))
	if err != nil {
		return body, false, readError{err}
	}
	if len(start) <= maxInlineBytes {
		return callapi.Body{Size: int64(len(start)), Inline: start}, false, nil
	}
	body.Blob, from = callapi.NewID(), io.MultiReader(bytes.NewReader(start), from)
	// ReadFrom would grow a buffer that has less than MinRead to spare.
	chunk := bytes.NewBuffer(make([]byte, 0, chunkBytes+bytes.MinRead))
	for index := 0; ; index++ {
		chunk.Reset()
		n, err := chunk.ReadFrom(io.LimitReader(from, min(chunkBytes, limit+1-body.Size)))
		if err != nil {
			return body, false, readError{err}
		}
		if n == 0 || body.Size == limit {
			return body, n > 0, nil
		}
		if err := store.PutChunk(ctx, ref, body.Blob, index, chunk.Bytes()); err != nil {
			return body, false, err
		}
		body.Size += n
	}
}

// deleteBody may fail, since a sweep removes the blobs that no call uses.
func deleteBody(ctx context.Context, store Store, ref callapi.Ref, body callapi.Body) {
	if body.Blob != "" {
		_ = store.DeleteBlob(context.WithoutCancel(ctx), ref, body.Blob)
	}
}

var errBodyGone = errors.New("part of the body is no longer in the store")

// OpenBody returns a reader that fetches each chunk only when it is needed, so a call that waits for a pod holds none.
func OpenBody(ctx context.Context, store Store, ref callapi.Ref, body callapi.Body) io.Reader {
	return &bodyReader{
		buffered:  body.Inline,
		unfetched: body.Size - int64(len(body.Inline)),
		fetch:     func(index int) ([]byte, error) { return store.GetChunk(ctx, ref, body.Blob, index) },
	}
}

type bodyReader struct {
	buffered  []byte
	unfetched int64
	index     int
	fetch     func(index int) ([]byte, error)
}

func (r *bodyReader) Read(p []byte) (int, error) {
	if len(r.buffered) == 0 && r.unfetched > 0 {
		chunk, err := r.fetch(r.index)
		if errors.Is(err, callapi.ErrNotFound) {
			return 0, errBodyGone
		} else if err != nil {
			return 0, err
		}
		r.buffered, r.unfetched, r.index = chunk, r.unfetched-int64(len(chunk)), r.index+1
	}
	n := copy(p, r.buffered)
	if r.buffered = r.buffered[n:]; len(r.buffered) == 0 && r.unfetched <= 0 {
		return n, io.EOF
	}
	return n, nil
}

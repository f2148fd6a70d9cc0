package collect

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage"
)

// flushBytes is how many bytes are written without waiting for more.
const flushBytes = 128 << 10

// buffer holds a pod's lines between the goroutine that reads them and the one that stores them.
type buffer struct {
	// room is the pod's, the namespace's and the controller's. A line takes its size from each.
	room []*semaphore.Weighted

	// due tells the writer to store what is there.
	due chan struct{}

	mu    sync.Mutex
	lines []podlog.Line
	bytes int
}

func (b *buffer) flush() {
	select {
	case b.due <- struct{}{}:
	default:
	}
}

// reserve waits until there is room for so many bytes, or until patience has passed if that is not zero.
func (b *buffer) reserve(ctx context.Context, bytes int, patience time.Duration) error {
	for i, room := range b.room {
		if room.TryAcquire(int64(bytes)) {
			continue
		}
		b.flush()
		if err := acquire(ctx, room, bytes, patience); err != nil {
			release(b.room[:i], bytes)
			return err
		}
	}
	return nil
}

func acquire(ctx context.Context, room *semaphore.Weighted, bytes int, patience time.Duration) error {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	return room.Acquire(ctx, int64(bytes))
}

func release(rooms []*semaphore.Weighted, bytes int) {
	for _, room := range rooms {
		room.Release(int64(bytes))
	}
}

// add appends a line for which room has been reserved, and sees that it is due within linger.
func (b *buffer) add(line podlog.Line, linger time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lines) == 0 {
		time.AfterFunc(linger, b.flush)
	}
	b.lines = append(b.lines, line)
	if b.bytes += storage.LogLineBytes(line); b.bytes >= flushBytes {
		b.flush()
	}
}

// take empties the buffer. The lines keep their room until they are passed to free.
func (b *buffer) take() (lines []podlog.Line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines, b.lines, b.bytes = b.lines, nil, 0
	return lines
}

func (b *buffer) free(lines []podlog.Line) {
	bytes := 0
	for _, line := range lines {
		bytes += storage.LogLineBytes(line)
	}
	release(b.room, bytes)
}

// firstBatch returns as many of the lines as fit in one message.
func firstBatch(lines []podlog.Line) []podlog.Line {
	bytes := 0
	if i := slices.IndexFunc(lines, func(line podlog.Line) bool {
		bytes += storage.LogLineBytes(line)
		return bytes > storage.MaxLogBatchBytes
	}); i > 0 {
		return lines[:i]
	}
	return lines
}

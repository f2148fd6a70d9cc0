package collect

import (
	"context"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage"
)

// maxWriteRetryFactor limits the back-off after failed writes to this many times Limits.Retry.
const maxWriteRetryFactor = 3

// writer moves a pod's lines from the buffer to the store.
type writer struct {
	*job
	log       *storage.LogWriter
	namespace storage.Namespace
}

// run returns once the reader has ended and the buffer is empty.
func (w *writer) run(ctx context.Context, allRead <-chan struct{}) {
	_ = w.withWriteSlot(ctx, func() error { return nil }) // A failure shows again at the first write.
	close(w.located)
	for isLast := false; !isLast; {
		select {
		case <-w.buffer.due:
		case <-allRead:
			isLast = true
		}
		for lines := w.buffer.take(); len(lines) > 0; {
			batch := firstBatch(lines)
			w.store(ctx, batch)
			w.buffer.free(batch)
			lines = lines[len(batch):]
		}
	}
}

// store tries until the batch is stored, or until the job ends.
func (w *writer) store(ctx context.Context, batch []podlog.Line) {
	for failures := 1; w.Settings().LogLimit() > 0; failures++ {
		var bytes int64
		err := w.withWriteSlot(ctx, func() (err error) {
			bytes, err = w.log.Append(ctx, batch)
			return err
		})
		if err == nil {
			w.metrics.stored.Add(ctx, bytes)
			w.makeRoom(ctx, bytes)
			return
		}
		if ctx.Err() != nil {
			w.metrics.countGap(context.WithoutCancel(ctx), causeStore)
			return
		}
		w.warn("Logs cannot be stored now, and wait", err)
		sleep(ctx, wait.Jitter(time.Duration(min(failures, maxWriteRetryFactor))*w.Limits.Retry, 0.2))
	}
}

// withWriteSlot makes requests to the store once fewer than concurrentWrites are under way, and then tells the reader where the stored log ends.
func (w *writer) withWriteSlot(ctx context.Context, write func() error) error {
	if err := w.writes.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.writes.Release(1)
	if err := write(); err != nil {
		return err
	}
	position, err := w.log.Position(ctx)
	w.stored.Store(&position)
	return err
}

// makeRoom trims the namespace's logs often enough that they never pass log-bytes.
func (w *writer) makeRoom(ctx context.Context, written int64) {
	w.tenant.mu.Lock()
	defer w.tenant.mu.Unlock()
	limit := w.Settings().LogLimit()
	if w.tenant.bytesSinceTrim += written; w.tenant.bytesSinceTrim < storage.LogTrimInterval(limit) {
		return
	}
	if err := w.Store.TrimLogs(ctx, w.namespace, limit); err != nil {
		w.warn("Old logs were not removed", err)
		return
	}
	w.tenant.bytesSinceTrim = 0
}

func (w *writer) warn(message string, err error) {
	w.writeWarnings.Do(func() { w.Logger.Warnw(message, "pod", w.key.String(), zap.Error(err)) })
}

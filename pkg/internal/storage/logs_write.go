package storage

import (
	"context"
	"errors"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
)

// messageOverheadBytes is about what JetStream adds to each message in its files.
const messageOverheadBytes = 34

// LogWriter appends one pod's lines, and never stores a line twice. Each write names the pod's previous message, so it is
// refused if another controller has written since, or if a write that seemed to fail had succeeded.
type LogWriter struct {
	store     *Store
	namespace Namespace
	source    logapi.Source
	subject   string

	// isCurrent says that sequence and position are those of the pod's last message, as far as this writer can know.
	isCurrent bool
	sequence  uint64
	position  time.Time
}

// NewLogWriter does not connect. The writer is for one goroutine.
func (s *Store) NewLogWriter(namespace Namespace, source logapi.Source) (*LogWriter, error) {
	subject, err := logSubject(namespace, source.Function, source.PodUID)
	return &LogWriter{store: s, namespace: namespace, source: source, subject: subject}, err
}

// Position returns the time of the pod's last stored line, or zero.
func (w *LogWriter) Position(ctx context.Context) (time.Time, error) {
	if w.isCurrent {
		return w.position, nil
	}
	var last *jetstream.RawStreamMsg
	stream, err := w.store.openLogs(ctx, w.namespace)
	if err == nil {
		last, err = stream.GetLastMsgForSubject(ctx, w.subject)
	}
	switch {
	case err == nil:
		w.sequence, w.position = last.Sequence, podlog.Later(w.position, decodeSpan(last.Header).last)
	case errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrMsgNotFound):
		w.sequence = 0
	default:
		return w.position, err
	}
	w.isCurrent = true
	return w.position, nil
}

// Append stores those of the lines that come after Position, as one message, and returns how much room that took. After an
// error it can be called with the same lines again.
func (w *LogWriter) Append(ctx context.Context, lines []podlog.Line) (bytes int64, err error) {
	bytes, err = w.append(ctx, lines)
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if err := w.store.configureLogs(ctx, w.namespace); err != nil {
			return 0, err
		}
	} else if !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant) {
		return bytes, err
	}
	return w.append(ctx, lines)
}

func (w *LogWriter) append(ctx context.Context, lines []podlog.Line) (bytes int64, _ error) {
	position, err := w.Position(ctx)
	lines = lines[sort.Search(len(lines), func(i int) bool { return lines[i].Time.After(position) }):]
	if err != nil || len(lines) == 0 {
		return 0, err
	}
	js, err := w.store.connect(ctx)
	if err != nil {
		return 0, err
	}
	message := encodeLogBatch(w.subject, w.source, lines)
	ack, err := js.PublishMsg(ctx, message, jetstream.WithExpectLastSequencePerSubject(w.sequence), jetstream.WithRetryAttempts(0))
	if w.isCurrent = err == nil; hasCode(err, fullCodes...) {
		return 0, ErrFull
	} else if err != nil {
		return 0, err
	}
	w.sequence, w.position = ack.Sequence, lines[len(lines)-1].Time
	return int64(message.Size()) + messageOverheadBytes, nil
}

func (s *Store) openLogs(ctx context.Context, namespace Namespace) (jetstream.Stream, error) {
	js, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return js.Stream(ctx, logStream(namespace))
}

// configureLogs creates or updates a namespace's stream. It sets no MaxBytes: JetStream would reserve that much of the
// volume, and would drop a quiet function's old lines to make room for a noisy one's. TrimLogs keeps to the limit instead.
func (s *Store) configureLogs(ctx context.Context, namespace Namespace) error {
	js, err := s.connect(ctx)
	if err != nil {
		return err
	}
	settings := s.options.Settings()
	_, err = js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name:     logStream(namespace),
		Subjects: []string{logStream(namespace) + ".*.*"},
		MaxAge:   settings.LogRetention,
		Replicas: int(settings.Replicas),
		Metadata: s.metadataOf(namespace),
	})
	return err
}

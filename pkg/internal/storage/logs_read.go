package storage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
)

const (
	// maxClockSkew is how far a node's clock may be ahead of the store's. Within that, a line is stored after it was written,
	// so a search for recent lines can skip the messages that were stored earlier.
	maxClockSkew = 10 * time.Minute

	// These are how many messages a scan holds in memory.
	bodiesPerFetch  = 16
	headersPerFetch = 1024

	// abandonedScanAge is when the store forgets a scan whose process has died. It is longer than a client may stall.
	abandonedScanAge = 2 * time.Minute
)

var errScanBroken = errors.New("the store stopped answering")

// ReadLogs calls use for each batch of the lines that a query selects, in the order in which they were stored.
func (s *Store) ReadLogs(ctx context.Context, namespace Namespace, query logapi.Query, use func(logapi.Batch) error) error {
	subject, err := logSubject(namespace, query.Function, "*")
	if err != nil {
		return err
	}
	stream, err := s.openLogs(ctx, namespace)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	search := scan{stream: stream, subject: subject, since: query.Since, lastSequence: stream.CachedInfo().State.LastSeq}
	if query.Tail > 0 || !query.Until.IsZero() {
		if query.Since, search.lastSequence, err = narrowFromTheEnd(ctx, search, query); err != nil {
			return err
		}
		search.since = query.Since
	}
	return search.run(ctx, func(message jetstream.Msg, _ uint64) error {
		source := decodeSource(message.Subject(), message.Headers())
		if !query.Selects(source) {
			return nil
		}
		if lines := decodeLines(message.Data(), query); len(lines) > 0 {
			return use(logapi.Batch{Source: source, Lines: lines})
		}
		return nil
	})
}

// narrowFromTheEnd looks for a tail among recent messages first, since JetStream cannot read backwards.
func narrowFromTheEnd(ctx context.Context, search scan, query logapi.Query) (since time.Time, lastSequence uint64, err error) {
	for _, age := range []time.Duration{10 * time.Minute, 6 * time.Hour} {
		recent := query
		if recent.Since = time.Now().Add(-age); !query.Until.IsZero() || !recent.Since.After(query.Since) {
			break
		}
		if since, lastSequence, err = narrow(ctx, search, recent); err != nil || since.After(recent.Since) {
			return since, lastSequence, err
		}
	}
	return narrow(ctx, search, query)
}

// narrow reads only headers. It returns a time that is no later than the first line of the query's tail, and the last
// message that has any of the query's lines.
func narrow(ctx context.Context, search scan, query logapi.Query) (since time.Time, lastSequence uint64, _ error) {
	since, search.since, search.isHeadersOnly = query.Since, query.Since, true
	var spans []span
	kept := 0
	// The newest spans that have enough lines between them bound the tail, and the others need not be remembered.
	forgetOld := func() {
		slices.SortFunc(spans, func(a, b span) int { return b.first.Compare(a.first) })
		lines := 0
		if i := slices.IndexFunc(spans, func(s span) bool { lines += s.count; return lines >= query.Tail }); i >= 0 {
			spans, since = spans[:i+1], podlog.Later(since, spans[i].first)
		}
		kept = len(spans)
	}
	err := search.run(ctx, func(message jetstream.Msg, sequence uint64) error {
		s := decodeSpan(message.Headers())
		if !query.Selects(decodeSource(message.Subject(), message.Headers())) || !query.Overlaps(s.first, s.last) {
			return nil
		}
		// A span that reaches beyond Until is not counted, since only its body says how many of its lines are wanted.
		if lastSequence = sequence; query.Tail > 0 && query.Overlaps(s.last, s.last) {
			if spans = append(spans, s); len(spans) > 2*kept+headersPerFetch {
				forgetOld()
			}
		}
		return nil
	})
	forgetOld()
	return since, lastSequence, err
}

// scan is one pass over the messages of a stream.
type scan struct {
	stream        jetstream.Stream
	subject       string
	since         time.Time
	lastSequence  uint64
	isHeadersOnly bool
}

func (s scan) run(ctx context.Context, use func(_ jetstream.Msg, sequence uint64) error) error {
	if s.lastSequence == 0 {
		return nil
	}
	config := jetstream.ConsumerConfig{
		FilterSubject: s.subject, HeadersOnly: s.isHeadersOnly,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: abandonedScanAge,
	}
	if from := s.since.Add(-maxClockSkew); from.After(s.stream.CachedInfo().State.FirstTime) && from.Before(time.Unix(0, math.MaxInt64)) {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, &from
	}
	consumer, err := s.stream.CreateConsumer(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = s.stream.DeleteConsumer(context.WithoutCancel(ctx), consumer.CachedInfo().Name) }() // Otherwise it expires.

	for received, pending := uint64(0), consumer.CachedInfo().NumPending; pending > 0; {
		batch, err := consumer.Fetch(s.fetchSize(pending), jetstream.FetchMaxWait(requestTimeout))
		if err != nil {
			return err
		}
		before := received
		for message := range batch.Messages() {
			meta, err := message.Metadata()
			if received++; err != nil || meta.Sequence.Consumer != received {
				return errors.Join(errScanBroken, err)
			}
			if meta.Sequence.Stream > s.lastSequence {
				return nil
			}
			if err := use(message, meta.Sequence.Stream); err != nil {
				return err
			}
			pending = meta.NumPending
		}
		if err := cmp.Or(ctx.Err(), batch.Error()); err != nil {
			return err
		}
		if received == before {
			return checkEnd(ctx, consumer, received)
		}
	}
	return nil
}

// fetchSize asks for no more messages than there are, because a fetch waits until it is full.
func (s scan) fetchSize(pending uint64) int {
	if s.isHeadersOnly {
		return int(min(pending, headersPerFetch))
	}
	return int(min(pending, bodiesPerFetch))
}

// checkEnd tells why a fetch was empty: the remaining messages may have just been removed, or the server may have died.
func checkEnd(ctx context.Context, consumer jetstream.Consumer, received uint64) error {
	if info, err := consumer.Info(ctx); err != nil || info.NumPending > 0 || info.Delivered.Consumer != received {
		return errors.Join(errScanBroken, err)
	}
	return nil
}

package storage

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// CallView reads a namespace's calls as users see them, with Running told from Queued.
type CallView struct {
	*Calls

	// HasPods reports whether a function has any pod. If it has none, the calls that a gateway has taken are still waiting.
	HasPods func(function string) bool
}

// lastStarted returns the sequence up to which a function's Queued records are Running.
func (v CallView) lastStarted(ctx context.Context, stream jetstream.Stream, function string) (uint64, error) {
	if !v.HasPods(function) {
		return 0, nil
	}
	consumer, err := stream.Consumer(ctx, consumerName(function, callapi.Queued))
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return consumer.CachedInfo().Delivered.Stream, nil
}

// isPastKeeping is true for a result that is only kept for minResultLifetime.
func isPastKeeping(call *callapi.Call) bool {
	return call.State.HasEnded() && time.Now().After(call.KeepUntil)
}

// Describe is like Get, but may return a Running call.
func (v CallView) Describe(ctx context.Context, ref callapi.Ref) (*callapi.Call, error) {
	call, err := v.Get(ctx, ref)
	if err == nil && isPastKeeping(call) {
		return nil, callapi.ErrNotFound
	}
	if err != nil || call.State != callapi.Queued {
		return call, err
	}
	stream, err := v.openToRead(ctx)
	if err != nil {
		return nil, err
	}
	started, err := v.lastStarted(ctx, stream, ref.Function)
	if call.Sequence <= started {
		call.State = callapi.Running
	}
	return call, err
}

// List passes the calls that a query selects to use.
func (v CallView) List(ctx context.Context, function string, query callapi.Query, use func(*callapi.Call)) error {
	if err := checkFunction(function); err != nil {
		return err
	}
	stream, err := v.openNow(ctx)
	if errors.Is(err, callapi.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	started, err := v.lastStarted(ctx, stream, function)
	if err != nil {
		return err
	}
	from, to, stored := query.After+1, cmp.Or(query.Before, stream.CachedInfo().State.LastSeq+1), cmp.Or(query.State, "*")
	switch query.State {
	case callapi.Running:
		to, stored = min(to, started+1), callapi.Queued
	case callapi.Queued:
		from = max(from, started+1)
	}
	// A call has two records for a moment after each change, and the later one comes first.
	seen := sets.New[string]()
	_, err = eachBackward(ctx, stream, v.name.records(function, stored), from, to, func(message *jetstream.RawStreamMsg) bool {
		call := decodeCall(message.Subject, message.Sequence, message.Data)
		if call.State == callapi.Queued && call.Sequence <= started {
			call.State = callapi.Running
		}
		if !seen.Has(call.ID) && !isPastKeeping(call) {
			seen.Insert(call.ID)
			use(call)
		}
		return seen.Len() < query.Limit
	})
	return err
}

// openNow returns a stream of the caller's own, whose state is current.
func (c *Calls) openNow(ctx context.Context) (jetstream.Stream, error) {
	js, err := c.store.connect(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, string(c.name))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, callapi.ErrNotFound
	}
	return stream, err
}

// eachBackward yields a subject's messages with a sequence in [from, to), the latest first, until yield returns false. JetStream
// only searches forward, so it halves the range. That takes a few requests for each message, however many are older.
func eachBackward(ctx context.Context, stream jetstream.Stream, subject string, from, to uint64, yield func(*jetstream.RawStreamMsg) bool) (goOn bool, _ error) {
	if from >= to {
		return true, nil
	}
	first, err := stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && first.Sequence >= to {
		return true, nil
	} else if err != nil {
		return false, err
	}
	middle := (first.Sequence + 1 + to) / 2
	if goOn, err = eachBackward(ctx, stream, subject, middle, to, yield); goOn {
		goOn, err = eachBackward(ctx, stream, subject, first.Sequence+1, middle, yield)
	}
	return goOn && yield(first), err
}

// Counts returns the counts of each function that has consumers.
func (v CallView) Counts(ctx context.Context) (map[string]callapi.Counts, error) {
	stream, err := v.openToRead(ctx)
	if errors.Is(err, callapi.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	all, started := map[string]callapi.Counts{}, map[string]uint64{}
	listing := stream.ListConsumers(ctx)
	for consumer := range listing.Info() {
		function, state, _ := strings.Cut(consumer.Name, "_")
		counts, pending := all[function], int64(consumer.NumPending)
		switch callapi.State(state) {
		case callapi.Delayed:
			counts.Delayed = pending
		case callapi.Failed:
			counts.Failed = pending
		case callapi.Queued:
			if v.HasPods(function) {
				counts.Running, started[function] = int64(consumer.NumAckPending), consumer.Delivered.Stream
			}
			counts.Queued = pending + int64(consumer.NumAckPending) - counts.Running
		}
		all[function] = counts
	}
	if err := listing.Err(); err != nil {
		return nil, err
	}
	for function, counts := range all {
		if counts.Queued == 0 {
			continue
		}
		oldest, err := stream.GetMsg(ctx, started[function]+1, jetstream.WithGetMsgSubject(v.name.records(function, callapi.Queued)))
		if err == nil {
			counts.WaitingSince = oldest.Time
			all[function] = counts
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, err
		}
	}
	return all, nil
}

package storage

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// overdueAge is far longer than JetStream takes to work through a burst of schedules.
	overdueAge = 15 * time.Minute

	// maxDelayedChecked bounds the work of one sweep. If a namespace has more Delayed calls, each sweep checks others.
	maxDelayedChecked = 5000
)

// CallOwners lists the namespaces that have had async calls. With an error, it returns those that it could read.
func (s *Store) CallOwners(ctx context.Context) (owners []Owner, err error) {
	err = s.eachOwner(ctx, callStreamPrefix, func(owner Owner, _ *jetstream.StreamInfo) { owners = append(owners, owner) })
	return owners, err
}

// Delete removes all of the namespace's calls.
func (c *Calls) Delete(ctx context.Context) error {
	js, err := c.store.connect(ctx)
	if err != nil {
		return err
	}
	return js.DeleteStream(ctx, string(c.name))
}

// Purge removes a function's calls that are in one of the states, with their bodies. Queued includes Running.
func (c *Calls) Purge(ctx context.Context, function string, states []callapi.State) error {
	if err := checkFunction(function); err != nil {
		return err
	}
	stream, err := c.openNow(ctx)
	if errors.Is(err, callapi.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	// A blob whose call does not exist may be an upload that is under way, so the blobs are chosen while their calls exist.
	blobs, err := c.listBlobs(ctx, stream, function)
	if err != nil {
		return err
	}
	blobs = slices.DeleteFunc(blobs, func(b blob) bool { return b.call == nil || !slices.Contains(states, b.call.State) })
	for _, state := range states {
		if err := stream.Purge(ctx, jetstream.WithPurgeSubject(c.name.records(function, state))); err != nil {
			return err
		}
	}
	for _, b := range blobs {
		// The call may have left its state just in time.
		if _, err = c.Get(ctx, b.ref); errors.Is(err, callapi.ErrNotFound) {
			err = c.DeleteBlob(ctx, b.ref, b.id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Sweep queues the calls that are overdue. It removes the bodies that no call uses, and the consumers of functions that have
// neither calls nor a service. It also brings the stream in line with config-store, and with Stoke's keys if those have
// been replaced.
func (c *Calls) Sweep(ctx context.Context, exists func(function string) bool, now time.Time) error {
	stream, err := c.openNow(ctx)
	if err != nil {
		return err
	}
	errs := []error{c.queueOverdue(ctx, stream, now), c.removeUnusedBlobs(ctx, stream, now), c.removeUnusedConsumers(ctx, stream, exists, now)}
	if config := stream.CachedInfo().Config; config.Replicas != int(c.store.options.Settings().Replicas) || !c.store.isOurs(config.Metadata) {
		js, err := c.store.connect(ctx)
		if err == nil {
			_, err = c.configure(ctx, js)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// queueOverdue makes up for a schedule that fired while the store was full. JetStream fires it again only after a restart.
func (c *Calls) queueOverdue(ctx context.Context, stream jetstream.Stream, now time.Time) (failure error) {
	state, checked := stream.CachedInfo().State, 0
	check := func(message *jetstream.RawStreamMsg) bool {
		if delayed := decodeCall(message.Subject, message.Sequence, message.Data); now.Sub(delayed.Due) > overdueAge {
			queued := *delayed
			queued.State = callapi.Queued
			if err := c.Replace(ctx, delayed, &queued); !errors.Is(err, callapi.ErrConflict) {
				failure = err
			}
		}
		checked++
		return failure == nil && checked < maxDelayedChecked
	}
	subject, end := c.name.records("*", callapi.Delayed), state.LastSeq+1
	start := state.FirstSeq + rand.Uint64N(max(end-state.FirstSeq, 1)) //nolint:gosec // It only spreads the work.
	goOn, err := eachBackward(ctx, stream, subject, state.FirstSeq, start, check)
	if goOn {
		_, err = eachBackward(ctx, stream, subject, start, end, check)
	}
	return errors.Join(failure, err)
}

func (c *Calls) removeUnusedBlobs(ctx context.Context, stream jetstream.Stream, now time.Time) error {
	blobs, err := c.listBlobs(ctx, stream, "*")
	if err != nil {
		return err
	}
	for _, b := range blobs {
		// A call that has not ended may be writing its reply.
		if b.call != nil && (b.call.Uses(b.id) || !b.call.State.HasEnded()) {
			continue
		}
		last, err := c.last(ctx, c.name.chunk(b.ref, b.id, "*"))
		if err == nil && now.Sub(last.Time) > abandonedUploadAge {
			err = c.DeleteBlob(ctx, b.ref, b.id)
		}
		if err != nil && !errors.Is(err, callapi.ErrNotFound) {
			return err
		}
	}
	return nil
}

func (c *Calls) removeUnusedConsumers(ctx context.Context, stream jetstream.Stream, exists func(function string) bool, now time.Time) error {
	all, err := CallView{Calls: c, HasPods: exists}.Counts(ctx)
	errs := []error{err}
	for function, counts := range all {
		if counts != (callapi.Counts{}) || exists(function) {
			continue
		}
		// A gateway that has written a call lately takes the consumers for granted.
		last, err := c.last(ctx, c.name.records(function, "*"))
		if !errors.Is(err, callapi.ErrNotFound) && (err != nil || now.Sub(last.Time) < 2*openStreamLifetime) {
			errs = append(errs, err)
			continue
		}
		for _, state := range countedStates {
			if err := stream.DeleteConsumer(ctx, consumerName(function, state)); !errors.Is(err, jetstream.ErrConsumerNotFound) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

// blob is a body that is stored in chunks.
type blob struct {
	ref callapi.Ref
	id  string

	// call is nil if it does not exist. It has no headers or inline bodies.
	call *callapi.Call
}

func (c *Calls) listBlobs(ctx context.Context, stream jetstream.Stream, function string) (blobs []blob, _ error) {
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(c.name.chunk(callapi.Ref{Function: function, ID: "*"}, "*", 0)))
	if err != nil {
		return nil, err
	}
	for subject := range info.State.Subjects {
		tokens := strings.Split(subject, ".")
		b := blob{ref: callapi.Ref{Function: tokens[1], ID: tokens[3]}, id: tokens[4]}
		if b.call, err = c.Get(ctx, b.ref); err == nil {
			b.call = b.call.Summary()
		} else if !errors.Is(err, callapi.ErrNotFound) {
			return nil, err
		}
		blobs = append(blobs, b)
	}
	return blobs, nil
}

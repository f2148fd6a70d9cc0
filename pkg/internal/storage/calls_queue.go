package storage

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// CallLease is how long a call stays with the process that has taken it, unless that process renews it.
	CallLease = 10 * time.Second

	// pullBatch bounds the records that the server sends before any has been handled.
	pullBatch = 64

	// pullHeartbeat is how a process notices that its request for calls was lost, as when a consumer's leader changes.
	pullHeartbeat = 2 * time.Second
)

// Queue is the calls of one function.
type Queue struct {
	Namespace Namespace
	Function  string
}

// Lease is a Queued call that this process has taken. Its methods work over a later connection too.
type Lease struct {
	Call *callapi.Call

	// Lapsed is how many earlier leases on this record ended without a result.
	Lapsed int32

	store *Store
	reply string
}

// Renew keeps the call for another CallLease.
func (l *Lease) Renew(ctx context.Context) error { return l.store.send(ctx, l.reply, "+WPI") }

// Finish removes the record, which a later one must have replaced. If the message is lost, the record is leased again.
func (l *Lease) Finish(ctx context.Context) error { return l.store.send(ctx, l.reply, "+ACK") }

// IsRunElsewhere asks whether another process still runs the record. Its lease lapses if the store is down for a while, so that
// process is given time to connect again.
func (l *Lease) IsRunElsewhere(ctx context.Context) bool {
	const interval, questions = 500 * time.Millisecond, 8
	for asked := 0; asked < questions && ctx.Err() == nil; asked++ {
		question, cancel := context.WithTimeout(ctx, interval)
		js, err := l.store.connect(ctx)
		if err == nil {
			_, err = js.Conn().RequestWithContext(question, fmt.Sprint(runningSubjects, l.Call.ID, ".", l.Call.Sequence), nil)
		}
		if err != nil {
			<-question.Done()
		}
		cancel()
		if err == nil {
			return true
		}
	}
	return false
}

func (s *Store) send(ctx context.Context, subject, text string) error {
	js, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return js.Conn().Publish(subject, []byte(text))
}

// Take passes a function's Queued calls to use, which must not block, until ctx ends or it fails. The server leases no more than
// maxInFlight at a time, to all processes together.
func (c *Calls) Take(ctx context.Context, function string, maxInFlight int32, use func(*Lease)) error {
	stream, err := c.openToRead(ctx)
	if err != nil {
		return err
	}
	consumer, err := stream.CreateOrUpdateConsumer(ctx, c.name.consumerConfig(function, callapi.Queued, maxInFlight))
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(pullBatch), jetstream.PullHeartbeat(pullHeartbeat))
	if err != nil {
		return err
	}
	defer messages.Stop()
	// Calls that are already on their way are still used. They would otherwise wait for their leases to lapse.
	defer context.AfterFunc(ctx, messages.Drain)()
	for {
		message, err := messages.Next()
		if ctx.Err() != nil && errors.Is(err, jetstream.ErrMsgIteratorClosed) {
			return nil
		} else if err != nil {
			return err
		}
		metadata, err := message.Metadata()
		if err != nil {
			return err
		}
		call := decodeCall(message.Subject(), metadata.Sequence.Stream, message.Data())
		use(&Lease{Call: call, Lapsed: int32(metadata.NumDelivered - 1), store: c.store, reply: message.Reply()})
	}
}

// AnnounceCancel tells the process that runs a call, if it is connected, to stop.
func (c *Calls) AnnounceCancel(ctx context.Context, ref callapi.Ref) error {
	return c.store.send(ctx, cancelSubjects+ref.ID, "")
}

// CallWatcher is told of the calls of every namespace. Its functions must not block.
type CallWatcher struct {
	OnDue    func(Queue)
	OnCancel func(id string)

	// IsRunning answers another process's IsRunElsewhere.
	IsRunning func(id string, sequence uint64) bool
}

// WatchCalls lasts until the returned channel is closed with the connection. Nothing is replayed, so the caller should then look
// for backlogs.
func (s *Store) WatchCalls(ctx context.Context, watcher CallWatcher) (closed <-chan struct{}, _ error) {
	js, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	due, err := js.Conn().Subscribe(dueSubjects+"*.*.*", func(message *nats.Msg) {
		tokens := strings.Split(strings.TrimPrefix(message.Subject, dueSubjects), ".")
		watcher.OnDue(Queue{Namespace: Namespace{UID: tokens[0], Name: tokens[1]}, Function: tokens[2]})
	})
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	due.SetClosedHandler(func(string) { close(done) })
	// These fail if the connection had closed before the handler was set.
	_, cancelErr := js.Conn().Subscribe(cancelSubjects+"*", func(message *nats.Msg) { watcher.OnCancel(strings.TrimPrefix(message.Subject, cancelSubjects)) })
	_, runningErr := js.Conn().Subscribe(runningSubjects+"*.*", func(message *nats.Msg) {
		id, number, _ := strings.Cut(strings.TrimPrefix(message.Subject, runningSubjects), ".")
		if sequence, err := strconv.ParseUint(number, 10, 64); err == nil && watcher.IsRunning(id, sequence) {
			_ = message.Respond(nil) // The question is repeated.
		}
	})
	return done, errors.Join(cancelErr, runningErr)
}

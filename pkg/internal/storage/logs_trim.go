package storage

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A namespace's logs are trimmed once they pass trimAbovePercent of their limit, and then down to trimToPercent. A trim reads
// the header of every message, so it must make enough room to be rare.
const (
	trimAbovePercent = 95
	trimToPercent    = 85
)

// LogTrimInterval returns how many bytes may be written between two calls of TrimLogs, if the limit is to hold.
func LogTrimInterval(limit int64) int64 { return limit / 100 * (100 - trimAbovePercent) }

// LogOwner is a namespace that has logs in the store.
type LogOwner struct {
	Owner
	Bytes int64
}

// LogOwners lists the namespaces that have logs. With an error, it returns those that it could read.
func (s *Store) LogOwners(ctx context.Context) (owners []LogOwner, err error) {
	err = s.eachOwner(ctx, logStreamPrefix, func(owner Owner, info *jetstream.StreamInfo) {
		owners = append(owners, LogOwner{Owner: owner, Bytes: int64(info.State.Bytes)})
	})
	return owners, err
}

// DeleteLogs removes all of a namespace's logs.
func (s *Store) DeleteLogs(ctx context.Context, namespace Namespace) error {
	js, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return js.DeleteStream(ctx, logStream(namespace))
}

// TrimLogs makes room if a namespace's logs are close to the limit. It removes the oldest lines of the functions that have
// the most, so a function that keeps within an equal share loses nothing, whatever its neighbours write.
// It also brings the stream in line with config-store, and with Stoke's keys if those have been replaced.
func (s *Store) TrimLogs(ctx context.Context, namespace Namespace, limit int64) error {
	stream, err := s.openLogs(ctx, namespace)
	if err != nil {
		return err
	}
	info, settings := stream.CachedInfo(), s.options.Settings()
	if int64(info.State.Bytes) > limit/100*trimAbovePercent {
		err = trim(ctx, stream, limit/100*trimToPercent)
	}
	if info.Config.MaxAge != settings.LogRetention || info.Config.Replicas != int(settings.Replicas) || !s.isOurs(info.Config.Metadata) {
		err = errors.Join(err, s.configureLogs(ctx, namespace))
	}
	return err
}

type storedMessage struct {
	sequence uint64
	bytes    int64
}

func trim(ctx context.Context, stream jetstream.Stream, target int64) error {
	info := stream.CachedInfo()
	byFunction, sizes := map[string][]storedMessage{}, map[string]int64{}
	err := scan{stream: stream, lastSequence: info.State.LastSeq, isHeadersOnly: true}.run(ctx, func(message jetstream.Msg, sequence uint64) error {
		function, bytes := decodeSource(message.Subject(), message.Headers()).Function, sizeInStore(message)
		byFunction[function] = append(byFunction[function], storedMessage{sequence, bytes})
		sizes[function] += bytes
		return nil
	})
	if err != nil {
		return err
	}
	share := FairShare(slices.Collect(maps.Values(sizes)), target)
	for function, messages := range byFunction {
		var firstKept uint64
		for excess := sizes[function] - share; excess > 0; messages = messages[1:] {
			excess, firstKept = excess-messages[0].bytes, messages[0].sequence+1
		}
		if firstKept == 0 {
			continue
		}
		if err := stream.Purge(ctx, jetstream.WithPurgeSubject(info.Config.Name+"."+function+".*"), jetstream.WithPurgeSequence(firstKept)); err != nil {
			return err
		}
	}
	return nil
}

// sizeInStore estimates, a little too high, the room that a message takes, from a delivery without its body.
func sizeInStore(message jetstream.Msg) int64 {
	body, _ := strconv.ParseInt(message.Headers().Get(nats.MsgSize), 10, 64) // The server sets it.
	return body + int64((&nats.Msg{Subject: message.Subject(), Header: message.Headers()}).Size()) + messageOverheadBytes
}

// FairShare returns the largest size to which the sizes can be capped so that they add up to no more than the total.
// It returns math.MaxInt64 if they already do.
func FairShare(sizes []int64, total int64) int64 {
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if share := total / int64(len(sizes)-i); size > share {
			return share
		}
		total -= size
	}
	return math.MaxInt64
}

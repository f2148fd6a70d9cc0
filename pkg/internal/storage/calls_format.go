package storage

import (
	"fmt"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/runtime"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// The layout of async calls in JetStream is a persistent format, whose version is part of callStreamPrefix. Each namespace
// has one work-queue stream, named after the namespace's UID, with these subjects:
//
//	<stream>.<function>.<state>.<ID>              a callapi.Call as CBOR. A call's latest message is its current record.
//	<stream>.<function>.body.<ID>.<blob>.<index>  a chunk of a body
//	<stream>.key.<hash>                           the callapi.Ref of the call that has an idempotency key, as CBOR
//	<stream>.checkpoint.<name>                    what a watch has delivered, in the consumer's own format
//
// Each function has the consumer <function>_<state> for each of countedStates.
const (
	callStreamPrefix = "stoke-calls-v1-"

	// dueSubjects are followed by a namespace's UID and name, and a function's name. The server announces each call there as it
	// becomes Queued. cancelSubjects are followed by a call's ID, and runningSubjects by that and a record's sequence. None of
	// these messages is stored.
	dueSubjects     = "stoke-calls-v1.due."
	cancelSubjects  = "stoke-calls-v1.cancel."
	runningSubjects = "stoke-calls-v1.running."

	// minResultLifetime outlasts several leases. If a result expired before the record that it replaced was acknowledged, that
	// record would be current again, and would run.
	minResultLifetime = 2 * time.Minute

	// JetStream sets these on a message that comes from a schedule, and takes them on one that ends a schedule.
	scheduleNextHeader = "Nats-Schedule-Next"
	schedulerHeader    = "Nats-Scheduler"
)

// countedStates have a consumer. Only that of Queued is read from. The server keeps a count for each consumer, whereas a
// count by subject would list every call.
var countedStates = []callapi.State{callapi.Queued, callapi.Delayed, callapi.Failed}

// Strings are encoded as bytes, because a header or a path need not be UTF-8.
var (
	recordEncoding = must(cbor.EncOptions{String: cbor.StringToByteString, Time: cbor.TimeRFC3339Nano}.EncMode())
	recordDecoding = must(cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, ByteStringToTime: cbor.ByteStringToTimeAllowed}.DecMode())
)

func must[T any](made T, err error) T {
	runtime.Must(err)
	return made
}

// callStream is a stream's name, which also begins its subjects.
type callStream string

func (s callStream) record(ref callapi.Ref, state callapi.State) string {
	return string(s) + "." + ref.Function + "." + string(state) + "." + ref.ID
}

func (s callStream) records(function string, state callapi.State) string {
	return s.record(callapi.Ref{Function: function, ID: "*"}, state)
}

func (s callStream) chunk(ref callapi.Ref, blob string, index any) string {
	return fmt.Sprintf("%s.%s.body.%s.%s.%v", s, ref.Function, ref.ID, blob, index)
}

func (s callStream) key(hash string) string { return string(s) + ".key." + hash }

func (s callStream) checkpoint(name string) string { return string(s) + ".checkpoint." + name }

func consumerName(function string, state callapi.State) string { return function + "_" + string(state) }

// config sets no MaxBytes. JetStream would reserve that much of the volume, and a namespace that had reached it could not
// record the ends of its calls.
func (s callStream) config(namespace Namespace, replicas int32, metadata map[string]string) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              string(s),
		Subjects:          []string{string(s) + ".>"},
		Retention:         jetstream.WorkQueuePolicy,
		MaxMsgsPerSubject: 1,
		AllowMsgTTL:       true,
		AllowMsgSchedules: true,
		AllowRollup:       true,
		Replicas:          int(replicas),
		Metadata:          metadata,
		RePublish: &jetstream.RePublish{
			Source:      s.records("*", callapi.Queued),
			Destination: dueSubjects + namespace.UID + "." + namespace.Name + ".{{wildcard(1)}}",
			HeadersOnly: true,
		},
	}
}

func (s callStream) consumerConfig(function string, state callapi.State, maxInFlight int32) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		Durable:       consumerName(function, state),
		FilterSubject: s.records(function, state),
		AckWait:       CallLease,
		MaxAckPending: int(maxInFlight),
	}
}

func (s callStream) encodeCall(call *callapi.Call) (*nats.Msg, error) {
	message := nats.NewMsg(s.record(call.Ref, call.State))
	switch {
	case call.State == callapi.Delayed:
		message.Header.Set(jetstream.ScheduleHeader, "@at "+call.Due.UTC().Format(time.RFC3339Nano))
		message.Header.Set(jetstream.ScheduleTargetHeader, s.record(call.Ref, callapi.Queued))
	case call.State.HasEnded():
		lifetime := max(time.Until(call.KeepUntil), 0)
		if call.State != callapi.Failed {
			lifetime = max(lifetime, minResultLifetime)
		}
		// The server counts whole seconds, and takes no fewer than one.
		message.Header.Set(jetstream.MsgTTLHeader, (lifetime.Truncate(time.Second) + time.Second).String())
	}
	var err error
	message.Data, err = recordEncoding.Marshal(call)
	return message, err
}

// decodeCall returns a record that cannot be read as a call that has expired. It thus becomes a dead letter, and holds up no
// other call.
func decodeCall(subject string, sequence uint64, data []byte) *callapi.Call {
	call := &callapi.Call{}
	if err := recordDecoding.Unmarshal(data, call); err != nil {
		call = &callapi.Call{Error: "its record cannot be read: " + err.Error()}
	}
	tokens := strings.Split(subject, ".")
	call.Function, call.State, call.ID, call.Sequence = tokens[1], callapi.State(tokens[2]), tokens[3], sequence
	return call
}

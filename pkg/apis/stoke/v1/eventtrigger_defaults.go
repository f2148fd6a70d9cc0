package v1

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/internal/filter"
)

// DefaultEventMaxInFlight, like the other defaults of an EventTrigger, is never stored.
const DefaultEventMaxInFlight = 100

// SetDefaults implements apis.Defaultable. It only corrects the letter case of names that have a fixed spelling.
func (t *EventTrigger) SetDefaults(context.Context) {
	s := &t.Spec
	s.Target.Kind = canonical(s.Target.Kind, targetKinds...)
	s.Ordering = canonical(s.Ordering, orderings...)
	if kafka := s.Source.Kafka; kafka != nil {
		kafka.Start, kafka.SASL = canonical(kafka.Start, starts...), canonical(kafka.SASL, saslMechanisms...)
	}
	if nats := s.Source.NATS; nats != nil {
		nats.Start = canonical(nats.Start, starts...)
	}
	if redis := s.Source.Redis; redis != nil {
		redis.Start = canonical(redis.Start, starts...)
	}
}

// DefaultGroup returns the name of the consumer group or consumer of a source that names none. No namespace has an underscore
// in its name, so no two triggers get the same one.
func (t *EventTrigger) DefaultGroup() string { return "stoke_" + t.Namespace + "_" + t.Name }

// Account returns the name of the service account that the trigger runs as.
func (s *EventTriggerSpec) Account() string { return cmp.Or(s.ServiceAccountName, "default") }

// BatchSize returns the most events that one call has.
func (s *EventTriggerSpec) BatchSize() int { return int(ptr.Deref(s.Batch.Size, 1)) }

// EventFilter decides whether an event is delivered.
// +k8s:deepcopy-gen=false
// +kubebuilder:object:generate=false
type EventFilter interface {
	// Matches takes the event's CloudEvents attributes, and its headers with their names in lower case.
	Matches(attributes, headers map[string]string, key string, body []byte) (bool, error)
}

// CompileFilter returns nil if the spec has no filter.
func (s *EventTriggerSpec) CompileFilter() (EventFilter, error) {
	if strings.TrimSpace(s.Filter) == "" {
		return nil, nil
	}
	return filter.Compile(s.Filter)
}

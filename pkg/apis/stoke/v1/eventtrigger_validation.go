package v1

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"knative.dev/pkg/apis"
)

const (
	maxFilterBytes       = 4 << 10
	maxEventHeaders      = 32
	maxEventsInFlight    = 10_000
	maxBatchSize         = 10_000
	maxBatchWindow       = 5 * time.Minute
	maxEventTriggerField = 1024
)

var orderings = []Ordering{OrderingKey, OrderingNone}

// reservedHeader matches the headers that belong to a connection, or that a gateway sets. Some servers take _ for -.
var reservedHeader = regexp.MustCompile(`(?i)^(connection|content[-_]length|expect|forwarded|host|keep[-_]alive|proxy[-_].*|te|trailer|` +
	`transfer[-_]encoding|upgrade|accept[-_]encoding|x[-_](stoke|forwarded)[-_].*)$`)

// CanBeHeader reports whether a name and a value reach a function unchanged as a header of an event.
func CanBeHeader(name, value string) bool {
	return httpguts.ValidHeaderFieldName(name) && !reservedHeader.MatchString(name) &&
		strings.TrimSpace(value) == value && !strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' })
}

// Validate implements apis.Validatable.
func (t *EventTrigger) Validate(ctx context.Context) *apis.FieldError {
	return validateObject(ctx, t, t.Spec.validate)
}

func (s *EventTriggerSpec) validate() *apis.FieldError {
	return s.Target.validate().ViaField("target").Also(
		cmp.Or(validateSize("path", s.Path, maxEventTriggerField), validateWith(runPathProblems, "path", cmp.Or(s.Path, "/"))),
		s.validateHeaders(),
		s.Source.validate().ViaField("source"),
		validateObjectName("serviceAccountName", s.Account()),
		s.validateFilter(),
		validateOneOf("ordering", cmp.Or(s.Ordering, OrderingKey), orderings...),
		validateRange("maxInFlight", s.MaxInFlight, 1, maxEventsInFlight),
		s.Batch.validate().ViaField("batch"),
		s.Retry.validate().ViaField("retry"),
		s.validateReply().ViaField("reply"),
		s.validateDestination(s.DeadLetter).ViaField("deadLetter"),
	)
}

func (b *BatchSpec) validate() *apis.FieldError {
	if b.Size == nil && b.Window.Or(0) > 0 {
		return apis.ErrGeneric("a window needs a size, which is 1 by default", "size")
	}
	return validateRange("size", b.Size, 1, maxBatchSize).Also(b.Window.validateBetween("window", 0, maxBatchWindow))
}

func (s *EventTriggerSpec) validateHeaders() (errs *apis.FieldError) {
	if len(s.Headers) > maxEventHeaders {
		return apis.ErrGeneric(fmt.Sprintf("%d headers, more than the limit of %d", len(s.Headers), maxEventHeaders), "headers")
	}
	for name, value := range s.Headers {
		if !CanBeHeader(name, value) || len(name)+len(value) > maxEventTriggerField {
			errs = errs.Also(apis.ErrInvalidKeyName(fmt.Sprintf("%.64s", name), "headers",
				"expected a header of up to 1024 printable ASCII characters, and none that a connection or a gateway sets, such as Host or X-Stoke-*"))
		}
	}
	return errs
}

func (s *EventTriggerSpec) validateFilter() *apis.FieldError {
	if errs := validateSize("filter", s.Filter, maxFilterBytes); errs != nil {
		return errs
	}
	if _, err := s.CompileFilter(); err != nil {
		return &apis.FieldError{Message: "invalid CEL expression", Paths: []string{"filter"}, Details: err.Error()}
	}
	return nil
}

func (s *EventTriggerSpec) validateReply() *apis.FieldError {
	if s.BatchSize() > 1 {
		return validateUnset("the reply to a batch only names the events that failed; remove batch.size, or publish from the function",
			map[string]any{"topic": s.Reply.Topic})
	}
	return s.validateDestination(s.Reply)
}

func (s *EventTriggerSpec) validateDestination(d Destination) *apis.FieldError {
	switch {
	case d.Topic == "":
		return nil
	case s.Source.Kubernetes != nil:
		return validateUnset("a watch has no broker to publish to", map[string]any{"topic": d.Topic})
	case slices.Contains(s.Source.Summary().Topics, d.Topic) && s.Source.NATS == nil, s.Source.NATS != nil && s.Source.NATS.HasSubject(d.Topic):
		return apis.ErrInvalidValue(d.Topic, "topic", "the trigger reads from there, so each message would come back for ever")
	case s.Source.Kafka != nil:
		return validateWith(kafkaTopicProblems, "topic", d.Topic)
	case s.Source.NATS != nil && strings.ContainsAny(d.Topic, "*>"):
		return apis.ErrInvalidValue(d.Topic, "topic", "expected a subject with no wildcard")
	case s.Source.NATS != nil:
		return validateWith(subjectProblems, "topic", d.Topic)
	case s.Source.SQS != nil && strings.Contains(d.Topic, "/"):
		return apis.ErrInvalidValue(d.Topic, "topic", "expected the name of a queue in the same account and region, and not its URL")
	default:
		return validateWith(keyProblems, "topic", d.Topic)
	}
}

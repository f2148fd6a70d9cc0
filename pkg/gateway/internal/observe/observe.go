// Package observe gives each call its metrics, its span and its line in the access log.
package observe

import (
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
)

// Observer surrounds the stages, so that it also sees the calls that the first of them refuses.
type Observer struct {
	Metrics   *Metrics
	AccessLog *zap.Logger

	// Tracer is nil if tracing is off.
	Tracer trace.Tracer
}

// Begin comes before the first stage.
func (o *Observer) Begin(c *call.Call) {
	c.AddHook(o.Metrics)
	if o.Tracer != nil {
		c.Span = o.startSpan(c)
	}
}

// End follows the end of the reply.
func (o *Observer) End(c *call.Call, logsAccess bool) {
	// An async call that waits for its function tries every few seconds, and would fill the log and its trace.
	if c.IsStillWaiting() {
		return
	}
	if c.Span != nil {
		o.endSpan(c)
	}
	// The gateway that forwarded a call logs it.
	if logsAccess && !c.FromPeer {
		o.logAccess(c)
	}
}

func attributesOf(outcome reply.Outcome) (attributes []attribute.KeyValue) {
	if outcome.Status != 0 {
		attributes = append(attributes, semconv.HTTPResponseStatusCode(outcome.Status))
	}
	if outcome.Failure != "" {
		attributes = append(attributes, semconv.ErrorTypeKey.String(outcome.Failure))
	}
	return attributes
}

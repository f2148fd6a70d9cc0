package observe

import (
	"cmp"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	coldStartSpan = "cold start"

	callIDKey attribute.Key = "stoke.call.id"
)

var knownMethods = sets.New(http.MethodConnect, http.MethodDelete, http.MethodGet, http.MethodHead, http.MethodOptions,
	http.MethodPatch, http.MethodPost, http.MethodPut, http.MethodTrace)

// startSpan continues the client's trace.
func (o *Observer) startSpan(c *call.Call) trace.Span {
	r := c.Request
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	_, span := o.Tracer.Start(ctx, "HTTP", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(c.Start))
	return span
}

func (o *Observer) endSpan(c *call.Call) {
	defer c.Span.End()
	if !c.Span.IsRecording() {
		return
	}
	var route string
	if trigger := c.Match.Trigger; trigger != nil {
		route = cmp.Or(trigger.Status.Route.Path, trigger.Status.Route.Prefix)
	}
	r := c.Request
	// Tracing backends group spans by name, so an unknown method, which a client can invent, is kept out of the name.
	name, method := r.Method, semconv.HTTPRequestMethodKey.String(r.Method)
	if !knownMethods.Has(r.Method) {
		name, method = "HTTP", semconv.HTTPRequestMethodOther
	}
	c.Span.SetName(strings.TrimSpace(name + " " + route))
	c.Span.SetAttributes(method, semconv.URLScheme("http"), semconv.URLPath(validText(routes.PathOf(r))), semconv.ServerAddress(validText(c.Host())))
	c.Span.SetAttributes(attributesOf(c.Outcome)...)
	if c.CallID != "" {
		c.Span.SetAttributes(callIDKey.String(c.CallID))
	}
	if route != "" {
		c.Span.SetAttributes(semconv.HTTPRoute(route))
	}
	if c.Service != nil {
		c.Span.SetAttributes(telemetry.Object(telemetry.Service, c.Service.Key)...)
	}
	if c.Outcome.Status >= http.StatusInternalServerError {
		c.Span.SetStatus(codes.Error, "")
	}
	if c.ColdWait > 0 {
		_, wait := o.Tracer.Start(trace.ContextWithSpan(r.Context(), c.Span), coldStartSpan, trace.WithTimestamp(c.Start))
		wait.End(trace.WithTimestamp(c.Start.Add(c.ColdWait)))
	}
}

// validText replaces invalid UTF-8 in a client's text. One invalid byte would make protobuf reject a whole batch of spans.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

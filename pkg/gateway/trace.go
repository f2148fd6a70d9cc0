package gateway

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const coldStartSpan = "cold start"

var knownMethods = sets.New(http.MethodConnect, http.MethodDelete, http.MethodGet, http.MethodHead, http.MethodOptions,
	http.MethodPatch, http.MethodPost, http.MethodPut, http.MethodTrace)

// startSpan continues the client's trace. It returns nil if tracing is off.
func (g *gateway) startSpan(c *call, r *http.Request) trace.Span {
	if g.tracer == nil {
		return nil
	}
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	_, span := g.tracer.Start(ctx, "HTTP", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(c.start))
	return span
}

// passTrace makes the gateway's span the parent of the function's.
func (c *call) passTrace(header http.Header) {
	if c.span != nil {
		// It means nothing if the client's traceparent was malformed.
		header.Del("Tracestate")
		propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), c.span), propagation.HeaderCarrier(header))
	}
}

func (g *gateway) endSpan(c *call, r *http.Request) {
	defer c.span.End()
	if !c.span.IsRecording() {
		return
	}
	// Backends group spans by name, so a client must not be able to make one up.
	name, method := r.Method, semconv.HTTPRequestMethodKey.String(r.Method)
	if !knownMethods.Has(r.Method) {
		name, method = "HTTP", semconv.HTTPRequestMethodOther
	}
	c.span.SetName(strings.TrimSpace(name + " " + c.route))
	c.span.SetAttributes(method, semconv.URLScheme("http"), semconv.URLPath(validText(routes.PathOf(r))), semconv.ServerAddress(validText(hostOf(r))))
	c.span.SetAttributes(c.outcome.attributes()...)
	if c.route != "" {
		c.span.SetAttributes(semconv.HTTPRoute(c.route))
	}
	if c.service != nil {
		c.span.SetAttributes(telemetry.Object(telemetry.Service, c.service.key)...)
	}
	if c.outcome.status >= http.StatusInternalServerError {
		c.span.SetStatus(codes.Error, "")
	}
	if c.coldWait > 0 {
		_, wait := g.tracer.Start(trace.ContextWithSpan(r.Context(), c.span), coldStartSpan, trace.WithTimestamp(c.start))
		wait.End(trace.WithTimestamp(c.start.Add(c.coldWait)))
	}
}

// validText keeps a client from spoiling a whole batch of spans, which protobuf refuses for one bad byte.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

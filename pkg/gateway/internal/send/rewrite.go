package send

import (
	"context"
	"net/http"
	"net/http/httputil"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// rewrite makes the request for the next hop. ReverseProxy has by now removed the headers that the client's Connection
// header names, so a client cannot use that to remove any of the gateway's.
func (a *attempt) rewrite(r *httputil.ProxyRequest) {
	routes.Forward(r, a.Match.Path)
	if r.Out.Body != nil {
		r.Out.Body = a.body
	}
	if a.PodAsHost {
		// The transport fills in the address.
		r.Out.Host = ""
	}

	header := r.Out.Header
	if a.FromPeer || a.FromStore {
		header.Del(call.ServiceHeader)
		header.Del(call.StepHeader)
		routes.CopyHeaders(r, routes.ForwardedHeaders...)
	} else {
		routes.SetHeaders(r, &a.Match, a.ID, a.FromTrustedProxy)
	}
	for name, value := range a.Headers {
		replaceHeader(header, name, value)
	}
	if a.Span != nil {
		passTrace(header, a.Span)
	}
	if a.Pod == nil {
		header.Set(call.ServiceHeader, a.Service.Key.String())
		for _, watcher := range a.Watchers {
			header.Add(call.StepHeader, watcher.Step())
		}
	}
}

// replaceHeader also removes the spellings with _ for -, which CGI and WSGI servers would take for the same header.
func replaceHeader(header http.Header, name, value string) {
	dashed := strings.ReplaceAll(name, "_", "-")
	for other := range header {
		if len(other) == len(name) && routes.HasHeaderPrefix(other, dashed) {
			delete(header, other)
		}
	}
	header.Set(name, value)
}

// passTrace makes the gateway's span the parent of the function's.
func passTrace(header http.Header, span trace.Span) {
	// Drop the client's Tracestate. It is meaningless if the Traceparent was malformed, and otherwise Inject restores it
	// from the span.
	header.Del("Tracestate")
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), span), propagation.HeaderCarrier(header))
}

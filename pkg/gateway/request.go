package gateway

import (
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	// serviceHeader tells a peer which service a forwarded request is for.
	serviceHeader = "X-Stoke-Service"
	// stepHeader tells it which step of a Canary the request counts in.
	stepHeader = "X-Stoke-Step"
)

// forwardedHeaders are those that ReverseProxy removes before it calls rewrite.
var forwardedHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// call is one request on its way through the gateway.
type call struct {
	id       string
	service  *service
	fromPeer bool
	writer   http.ResponseWriter
	body     *requestBody
	isHTTP1  bool
	sample   *sample

	// match has only a path if no route was needed.
	match routes.Match

	// fission is nil for other runtimes.
	fission   *fissionFunction
	fissionID string

	// These are for metrics, traces and the access log. coldWait is 0 for a call that found a pod.
	metrics  *metrics
	span     trace.Span
	route    string
	start    time.Time
	coldWait time.Duration
	outcome  outcome

	// cancel ends the request with a cause, and done gives back what the request holds.
	cancel func(error)
	done   func()
}

func newCall(r *http.Request) *call {
	return &call{id: routes.RequestID(r), match: routes.Match{Path: routes.PathOf(r)}, isHTTP1: r.ProtoMajor == 1, start: time.Now(), done: func() {}}
}

// rewrite makes the request that the function sees.
func (c *call) rewrite(r *httputil.ProxyRequest, trustedProxies []netip.Prefix) {
	routes.Forward(r, c.match.Path)
	if r.Out.Body != nil {
		r.Out.Body = c.body
	}
	if c.fromPeer {
		r.Out.Header.Del(serviceHeader)
		r.Out.Header.Del(stepHeader)
		routes.CopyHeaders(r, forwardedHeaders...)
		return
	}
	isTrusted := slices.ContainsFunc(trustedProxies, func(p netip.Prefix) bool { return p.Contains(addressOf(r.In)) })
	routes.SetHeaders(r, &c.match, c.id, isTrusted)
}

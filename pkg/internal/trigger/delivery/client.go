// Package delivery calls a target on behalf of a trigger. Attempt makes one attempt and says how it ended, and a
// RetryPolicy says whether and when to make another. Neither waits between attempts, so a caller may sleep, or may
// hand the message back to a queue.
package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	dialTimeout = 3 * time.Second

	// timeoutMargin makes the gateway's timeout expire before the client's, because the gateway's reply says what timed
	// out.
	timeoutMargin = 10 * time.Second
)

// Request is a call to a target. It can be sent any number of times.
type Request struct {
	// Target names a Function or a ServerlessService.
	Target types.NamespacedName

	Method string
	// Path may have a query.
	Path   string
	Header http.Header
	Body   []byte

	// Timeout bounds one attempt, up to the end of its reply; see TimeoutOf.
	Timeout time.Duration
}

// TimeoutOf returns the Timeout of a call to a target with these limits, which allows for a cold start.
func TimeoutOf(limits *v1.Limits) time.Duration {
	return limits.StartTimeout.Duration + limits.Timeout.Duration + timeoutMargin
}

// Client calls targets through the gateways, which start the targets' pods and enforce their limits.
type Client struct{ transport http.RoundTripper }

// NewClient takes a function that returns the activator's addresses on the gateways that are ready.
func NewClient(gateways func() []string) *Client {
	// A bare transport follows no redirect. It reuses no connection, so net/http never repeats a request by itself.
	return &Client{&http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dialAny(ctx, gateways()) },
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: routes.MaxReplyHeaderBytes,
	}}
}

// dialAny tries every gateway, so that no attempt is spent on one that has died but is still listed.
func dialAny(ctx context.Context, addresses []string) (conn net.Conn, err error) {
	err = errors.New("none is ready")
	dialer := net.Dialer{Timeout: dialTimeout}
	for _, i := range rand.Perm(len(addresses)) {
		if conn, err = dialer.DialContext(ctx, "tcp", addresses[i]); err == nil {
			break
		}
	}
	return conn, err
}

// Attempt sends the request once, as part of the trace in ctx, and drops the reply's body. Its result means nothing if ctx
// has ended.
func (c *Client) Attempt(ctx context.Context, r *Request) Result {
	// The activator finds the target by this host.
	url := fmt.Sprintf("http://%s.%s%s", r.Target.Name, r.Target.Namespace, r.Path)
	request, err := http.NewRequestWithContext(ctx, r.Method, url, bytes.NewReader(r.Body))
	if err != nil {
		return Result{Outcome: Invalid, Message: err.Error()}
	}
	maps.Copy(request.Header, r.Header)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	return Attempt(c.transport, request, r.Timeout, nil)
}

// Package delivery calls a target on behalf of a trigger. A Client makes one attempt and says how it ended, and a
// RetryPolicy says whether and when to make another. Neither waits between attempts, so a caller may sleep, or may
// hand the message back to a queue.
package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	dialTimeout     = 3 * time.Second
	maxRefusalBytes = 512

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

	// MaxReplyBytes is how much of the reply's body to keep. The rest is read and dropped.
	MaxReplyBytes int64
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

// Attempt sends the request once, as part of the trace in ctx. Its result means nothing if ctx has ended.
func (c *Client) Attempt(ctx context.Context, r *Request) Result {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	result := c.exchange(ctx, r)
	if (result.Outcome == NoReply || result.Outcome == BrokenOff) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		result.Outcome, result.Message = TimedOut, fmt.Sprintf("the reply did not end within %v", r.Timeout)
	}
	return result
}

func (c *Client) exchange(ctx context.Context, r *Request) Result {
	// The activator finds the target by this host.
	url := fmt.Sprintf("http://%s.%s%s", r.Target.Name, r.Target.Namespace, r.Path)
	request, err := http.NewRequestWithContext(ctx, r.Method, url, bytes.NewReader(r.Body))
	if err != nil {
		return Result{Outcome: Invalid, Message: err.Error()}
	}
	maps.Copy(request.Header, r.Header)
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))

	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return Result{Outcome: NoReply, Message: "no reply from a gateway: " + err.Error()}
	}
	defer response.Body.Close()
	if response.Header.Get(stoke.ErrorHeader) != "" {
		return readRefusal(response)
	}
	return readReply(response, r.MaxReplyBytes)
}

func readRefusal(response *http.Response) Result {
	explanation, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // The header says enough without it.
	result := Result{
		Outcome: Refused,
		// The limit may cut a character in two. A status with such a message would never equal its stored form.
		Message: fmt.Sprintf("%s: %s", response.Header.Get(stoke.ErrorHeader), strings.TrimSpace(strings.ToValidUTF8(string(explanation), ""))),
		Reply:   Reply{StatusCode: response.StatusCode, Header: response.Header},
	}
	if response.StatusCode == http.StatusGatewayTimeout {
		result.Outcome = TimedOut
	}
	return result
}

// readReply reads the body to its end even if little of it is kept, since a target may work while it streams.
func readReply(response *http.Response, maxBytes int64) Result {
	reply := Reply{StatusCode: response.StatusCode, Header: response.Header}
	var dropped int64
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	if err == nil {
		dropped, err = io.Copy(io.Discard, response.Body)
	}
	reply.Body, reply.IsTruncated = body, dropped > 0
	switch {
	case err != nil:
		return Result{Outcome: BrokenOff, Message: "the reply broke off: " + err.Error(), Reply: reply}
	case reply.StatusCode/100 != 2:
		return Result{Outcome: Failed, Message: fmt.Sprintf("the target replied %d %s", reply.StatusCode, http.StatusText(reply.StatusCode)), Reply: reply}
	default:
		return Result{Outcome: Succeeded, Reply: reply}
	}
}

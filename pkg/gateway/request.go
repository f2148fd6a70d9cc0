package gateway

import (
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/trace"

	"stoke.dev/stoke/pkg/internal/routes"
)

const (
	// serviceHeader tells a peer which service a forwarded request is for.
	serviceHeader = "X-Stoke-Service"
	// stepHeader tells it which step of a Canary the request counts in.
	stepHeader = "X-Stoke-Step"

	maxRequestIDBytes = 200
)

// unsafeInPath matches what makes net/url drop a RawPath, and with it any %2F.
var unsafeInPath = regexp.MustCompile(`[^-A-Za-z0-9._~!$&'()*+,;=:@[\]%/]+`)

// forwardedHeaders are those that ReverseProxy removes before it calls rewrite.
var forwardedHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// call is one request on its way through the gateway.
type call struct {
	id         string
	service    *service
	path       string
	parameters map[string]string
	fromPeer   bool
	writer     http.ResponseWriter
	body       *requestBody
	isHTTP1    bool
	sample     *sample

	// isWholePath says that a trigger's path matched, and not its prefix. fission is nil for other runtimes.
	isWholePath bool
	fission     *fissionFunction
	fissionID   string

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
	id := r.Header.Get(routes.RequestIDHeader)
	if id == "" || len(id) > maxRequestIDBytes {
		id = uuid.NewString()
	}
	return &call{id: id, path: pathOf(r), isHTTP1: r.ProtoMajor == 1, start: time.Now(), done: func() {}}
}

func pathOf(r *http.Request) string {
	// net/url would escape again what the client left plain, such as | and {.
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return r.URL.EscapedPath()
}

// rewrite makes the request that the function sees.
func (c *call) rewrite(r *httputil.ProxyRequest, trustedProxies []netip.Prefix) {
	r.Out.URL = &url.URL{Scheme: "http", Opaque: c.path, RawQuery: r.In.URL.RawQuery, ForceQuery: r.In.URL.ForceQuery}
	if strings.HasPrefix(c.path, "//") {
		// As Opaque, this would be sent as an absolute URL.
		r.Out.URL.Opaque, r.Out.URL.RawPath = "", unsafeInPath.ReplaceAllStringFunc(c.path, url.PathEscape)
		r.Out.URL.Path, _ = url.PathUnescape(c.path) // net/http has checked the escapes.
	}
	// The map is filled as the body ends, so a clone made before that would stay empty.
	r.Out.Trailer = r.In.Trailer
	if r.Out.Body != nil {
		r.Out.Body = c.body
	}
	// Under their canonical names these would let net/http send a POST again after its connection broke.
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := r.Out.Header[name]; ok {
			delete(r.Out.Header, name)
			r.Out.Header[strings.ToLower(name)] = values
		}
	}

	// After this upgrade, a client could send the pod any request, past routes and limits.
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2c") {
		for _, name := range []string{"Upgrade", "Connection", "Http2-Settings"} {
			r.Out.Header.Del(name)
		}
	}

	if c.fromPeer {
		r.Out.Header.Del(serviceHeader)
		r.Out.Header.Del(stepHeader)
		copyHeaders(r, forwardedHeaders...)
		return
	}
	trusted := isFrom(r.In, trustedProxies)
	for name := range r.Out.Header {
		if hasHeaderPrefix(name, "x-stoke-") || !trusted && hasHeaderPrefix(name, "x-forwarded-") {
			delete(r.Out.Header, name)
		}
	}
	if trusted {
		copyHeaders(r, "X-Forwarded-For")
	}
	r.SetXForwarded()
	if trusted {
		copyHeaders(r, "Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto")
	}
	r.Out.Header.Set(routes.RequestIDHeader, c.id)
	routes.SetParameters(r.Out.Header, c.parameters)
}

func copyHeaders(r *httputil.ProxyRequest, names ...string) {
	for _, name := range names {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// hasHeaderPrefix counts _ as -, as CGI and WSGI do.
func hasHeaderPrefix(name, prefix string) bool {
	return len(name) >= len(prefix) && strings.EqualFold(strings.ReplaceAll(name[:len(prefix)], "_", "-"), prefix)
}

func isFrom(r *http.Request, ranges []netip.Prefix) bool {
	if len(ranges) == 0 {
		return false
	}
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(peer.Addr().Unmap()) })
}

package routes

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/uuid"
)

const (
	// RequestIDHeader tells one call from another, on its request and its reply.
	RequestIDHeader = "X-Request-Id"

	// MaxRequestIDBytes is the longest ID that is taken from a client.
	MaxRequestIDBytes = 200

	// MaxReplyHeaderBytes bounds the header of a function's reply. net/http would hold 10 MiB of each.
	MaxReplyHeaderBytes = 128 << 10

	prefixHeader = "X-Forwarded-Prefix"
)

// unsafeInPath matches what makes net/url drop a RawPath, and with it any %2F.
var unsafeInPath = regexp.MustCompile(`[^-A-Za-z0-9._~!$&'()*+,;=:@[\]%/]+`)

// RequestID returns the client's ID for a request, or a new one.
func RequestID(r *http.Request) string {
	if id := r.Header.Get(RequestIDHeader); id != "" && len(id) <= MaxRequestIDBytes {
		return id
	}
	return uuid.NewString()
}

// PathOf returns a request's path as the client escaped it.
func PathOf(r *http.Request) string {
	// net/url would escape again what the client left plain, such as | and {.
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	return r.URL.EscapedPath()
}

// IsRoutable is false for a path such as /public/../admin, which would leave its prefix in a function that cleans paths.
func IsRoutable(path string) bool {
	plain, err := url.PathUnescape(path)
	if err != nil || !strings.HasPrefix(path, "/") {
		return false
	}
	for segment := range strings.FieldsFuncSeq(plain, func(c rune) bool { return c == '/' || c == '\\' }) {
		if segment == "." || segment == ".." {
			return false
		}
	}
	return true
}

// Forward prepares a request for its next hop, which is to see the given path. Its URL has no host yet.
func Forward(r *httputil.ProxyRequest, path string) {
	r.Out.URL = &url.URL{Scheme: "http", Opaque: path, RawQuery: r.In.URL.RawQuery, ForceQuery: r.In.URL.ForceQuery}
	if strings.HasPrefix(path, "//") {
		// As Opaque, this would be sent as an absolute URL.
		r.Out.URL.Opaque, r.Out.URL.RawPath = "", unsafeInPath.ReplaceAllStringFunc(path, url.PathEscape)
		r.Out.URL.Path, _ = url.PathUnescape(path) // net/http has checked the escapes.
	}
	// The map is filled as the body ends, so a clone made before that would stay empty.
	r.Out.Trailer = r.In.Trailer

	// net/http sends the client a 100 Continue when the body is first read, and the function would send a second.
	r.Out.Header.Del("Expect")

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
}

// SetHeaders tells a function where a request came from and how it matched, in place of what the client claims.
// Only a trusted proxy's X-Forwarded-* headers are kept.
func SetHeaders(r *httputil.ProxyRequest, match *Match, id string, isFromTrustedProxy bool) {
	for name := range r.Out.Header {
		if HasHeaderPrefix(name, "x-stoke-") || !isFromTrustedProxy && HasHeaderPrefix(name, "x-forwarded-") {
			delete(r.Out.Header, name)
		}
	}
	if isFromTrustedProxy {
		CopyHeaders(r, "X-Forwarded-For")
	}
	r.SetXForwarded()
	if isFromTrustedProxy {
		CopyHeaders(r, "Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto")
	}
	if match.Prefix != "" {
		// A proxy in front may have stripped a prefix of its own.
		r.Out.Header.Set(prefixHeader, strings.TrimSuffix(r.Out.Header.Get(prefixHeader), "/")+match.Prefix)
	}
	r.Out.Header.Set(RequestIDHeader, id)
	for name, value := range match.Parameters {
		// WSGI cannot tell _ from -, so servers drop headers that have one.
		r.Out.Header.Set("X-Stoke-Param-"+strings.ReplaceAll(name, "_", "-"), value)
	}
}

// CopyHeaders restores headers that ReverseProxy has removed.
func CopyHeaders(r *httputil.ProxyRequest, names ...string) {
	for _, name := range names {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// HasHeaderPrefix counts _ as -, as CGI and WSGI do.
func HasHeaderPrefix(name, prefix string) bool {
	return len(name) >= len(prefix) && strings.EqualFold(strings.ReplaceAll(name[:len(prefix)], "_", "-"), prefix)
}

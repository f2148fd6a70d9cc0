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
	// RequestIDHeader carries a call's ID, on both the request and the reply.
	RequestIDHeader = "X-Request-Id"

	// MaxRequestIDBytes is the longest ID that is taken from a client.
	MaxRequestIDBytes = 200

	// MaxReplyHeaderBytes limits the size of the headers of a function's reply. net/http's default is 10 MiB for each
	// reply.
	MaxReplyHeaderBytes = 128 << 10

	prefixHeader = "X-Forwarded-Prefix"
)

// ForwardedHeaders are those that ReverseProxy removes before it rewrites a request.
var ForwardedHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// unsafeInPath matches the characters that make net/url ignore a URL's RawPath, which would turn any %2F into a slash.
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

// IsRoutable is false for a malformed path, and for a path with a dot segment. A path such as /public/../admin would
// match the prefix /public, but reach /admin in a function that normalizes paths.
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

// Forward prepares a request for its next hop, which will see the given path. The caller must set the URL's host.
func Forward(r *httputil.ProxyRequest, path string) {
	r.Out.URL = &url.URL{Scheme: "http", Opaque: path, RawQuery: r.In.URL.RawQuery, ForceQuery: r.In.URL.ForceQuery}
	if strings.HasPrefix(path, "//") {
		// As Opaque, this would be sent as an absolute URL.
		r.Out.URL.Opaque, r.Out.URL.RawPath = "", unsafeInPath.ReplaceAllStringFunc(path, url.PathEscape)
		r.Out.URL.Path, _ = url.PathUnescape(path) // net/http has checked the escapes.
	}
	// The trailers are shared, not cloned. net/http fills the map when the body ends, so an earlier clone would stay
	// empty.
	r.Out.Trailer = r.In.Trailer

	// net/http sends the client a 100 Continue when the body is first read, and the function would send a second.
	r.Out.Header.Del("Expect")

	// net/http resends a POST after a broken connection if it finds one of these headers under its canonical name.
	// Lower-case names prevent that, and still reach the function.
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := r.Out.Header[name]; ok {
			delete(r.Out.Header, name)
			r.Out.Header[strings.ToLower(name)] = values
		}
	}

	// An upgrade to h2c is not passed on. After it, a client could send the pod any request, bypassing routes and limits.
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
		// Underscores become hyphens. WSGI cannot tell the two apart, so servers drop headers whose names have an
		// underscore.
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

// HasHeaderPrefix reports whether a header's name has a prefix. It ignores case, and treats _ as -, as CGI and WSGI do.
func HasHeaderPrefix(name, prefix string) bool {
	return len(name) >= len(prefix) && strings.EqualFold(strings.ReplaceAll(name[:len(prefix)], "_", "-"), prefix)
}

package async

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// credentialHeader matches the names under which callers commonly send a secret. It leaves out signatures, which are good only
// for one body, and which a function must still see when a dead letter is retried.
var credentialHeader = regexp.MustCompile(`(?i)(^|[-_])(auth|authorization|authentication|cookie|password|passwd|secret|jwt|session|credentials?|assertion)($|[-_])` +
	`|token$|(api|access|secret|private|subscription|functions|app|client)[-_]?key`)

// unstoredHeaders are about the caller's own connection, or are set again by routes.SetHeaders. Accept-Encoding is among them
// because whoever reads the reply may not be able to decode what the caller could.
var unstoredHeaders = append([]string{
	"Accept-Encoding", "Connection", "Content-Length", "Expect", "Keep-Alive", "Proxy-Authorization", "Te", "Trailer", "Upgrade",
}, routes.ForwardedHeaders...)

// IsRequested reports whether a request is an async call. A call by name has the mode v1.AsyncOnRequest.
func IsRequested(mode v1.AsyncMode, r *http.Request) (bool, error) {
	if mode != v1.AsyncOnRequest {
		// A browser needs the function's own answer to a preflight, or it never sends the call.
		return mode == v1.AsyncAlways && !routes.IsPreflight(r), nil
	}
	switch value := r.Header.Get(stoke.AsyncHeader); {
	case strings.EqualFold(value, "true"):
		return true, nil
	case value != "" && !strings.EqualFold(value, "false"):
		return false, errBadAsync
	case r.Header.Get(stoke.DelayHeader) != "":
		return false, errDelayAlone
	default:
		return false, nil
	}
}

func delayOf(header http.Header) (time.Duration, error) {
	values := header[stoke.DelayHeader]
	if len(values) == 0 {
		return 0, nil
	}
	delay, err := time.ParseDuration(strings.Join(values, ","))
	if err != nil || delay < 0 || delay > maxDelay {
		return 0, errBadDelay
	}
	return delay, nil
}

// Record returns all that is stored of a request except its body, with the headers that a synchronous call would have been given.
func Record(r *http.Request, match *routes.Match, requestID string, isFromTrustedProxy bool) callapi.Request {
	header := r.Header.Clone()
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range unstoredHeaders {
		delete(header, name)
	}
	routes.SetHeaders(&httputil.ProxyRequest{In: r, Out: &http.Request{Header: header}}, match, requestID, isFromTrustedProxy)

	request := callapi.Request{Method: r.Method, Host: r.Host, URI: routes.PathOf(r), Path: match.Path, Header: header}
	if r.URL.RawQuery != "" || r.URL.ForceQuery {
		request.URI += "?" + r.URL.RawQuery
	}
	if t := match.Trigger; t != nil {
		request.Route = &callapi.Route{Trigger: t.Name, Path: t.Status.Route.Path, Prefix: t.Status.Route.Prefix, Parameters: match.Parameters}
	}
	return request
}

// MatchOf returns how a stored request matched its route. The trigger has only its name and its pattern.
func MatchOf(request *callapi.Request) routes.Match {
	match := routes.Match{Path: request.Path}
	if route := request.Route; route != nil {
		match.Trigger, match.Parameters = &v1.HTTPTrigger{}, route.Parameters
		match.Trigger.Name, match.Trigger.Status.Route = route.Trigger, &v1.HTTPTriggerSpec{Path: route.Path, Prefix: route.Prefix}
	}
	return match
}

// restore returns a call's request as a server would have read it.
func restore(ctx context.Context, call *callapi.Call, attempt int32, body io.Reader) *http.Request {
	stored := &call.Request
	path, query, hasQuery := strings.Cut(stored.URI, "?")
	r := &http.Request{
		Method: stored.Method, Host: stored.Host, RequestURI: stored.URI, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		URL:    &url.URL{Opaque: cmp.Or(path, "/"), RawQuery: query, ForceQuery: hasQuery},
		Header: http.Header{}, Body: io.NopCloser(body), ContentLength: stored.Body.Size,
	}
	maps.Copy(r.Header, stored.Header)
	r.Header.Set(stoke.CallIDHeader, call.ID)
	r.Header.Set(stoke.AttemptHeader, strconv.Itoa(int(attempt)))
	return r.WithContext(ctx)
}

func credentialsIn(header http.Header) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(header)), func(name string) bool { return !credentialHeader.MatchString(name) })
}

// WithoutCredentials returns a copy of the request that names its credentials, and does not have them.
func WithoutCredentials(request callapi.Request) callapi.Request {
	names := credentialsIn(request.Header)
	request.Header, request.RemovedHeaders = request.Header.Clone(), slices.Concat(request.RemovedHeaders, names)
	for _, name := range names {
		delete(request.Header, name)
	}
	return request
}

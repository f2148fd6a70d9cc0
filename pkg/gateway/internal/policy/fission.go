package policy

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	fissionRequestIDHeader = "X-Fission-Request-Id"
	fissionComponentHeader = "X-Fission-Component"
)

// Fission is the policy for a Function that may run one of Fission's images. It gives the call the path and headers that
// Fission's router would, and refuses the paths at which such an image loads code.
func Fission(c *call.Call, next call.Handler) error {
	sks := c.Service.Object()
	if sks.Spec.Fission == nil || metav1.GetControllerOfNoCopy(sks) == nil {
		return next(c)
	}
	// Standby means that the serving pods have another runtime, so the request is not rewritten. Load paths are still
	// refused, because pods with a Fission image may replace those pods at any moment.
	if !sks.Spec.Fission.Standby {
		c.PodAsHost = true
		c.AddHook(fissionReply{})
		if !c.FromPeer {
			c.SetHeaders(fissionHeaders(c, sks))
		}
		// Most images serve only the root, and a function reads its path from a header.
		if trigger := c.Match.Trigger; trigger != nil && trigger.Status.Route.Prefix == "" {
			c.Match.Path = "/"
		}
	}
	if isLoadPath(c.Match.Path) {
		return reply.ErrLoadPath
	}
	return next(c)
}

func fissionHeaders(c *call.Call, sks *v1.ServerlessService) map[string]string {
	headers := map[string]string{
		"X-Fission-Function-Name":            metav1.GetControllerOfNoCopy(sks).Name,
		"X-Fission-Function-Namespace":       sks.Namespace,
		"X-Fission-Function-Uid":             string(metav1.GetControllerOfNoCopy(sks).UID),
		"X-Fission-Function-Resourceversion": strconv.FormatInt(sks.Spec.Fission.Generation, 10),
		"X-Fission-Full-Url":                 fullURL(c.Request),
		fissionRequestIDHeader:               fissionRequestID(c),
		"Forwarded":                          forwarded(c),
	}
	if c.FromStore {
		headers["X-Fission-Invocation-Id"], headers["X-Fission-Invocation-Attempt"] = c.CallID, c.Request.Header.Get(stoke.AttemptHeader)
	}
	for name, value := range c.Match.Parameters {
		// A value that a header cannot hold stays escaped.
		if plain, err := url.PathUnescape(value); err == nil && !strings.ContainsFunc(plain, unicode.IsControl) {
			value = plain
		}
		headers["X-Fission-Params-"+name] = value
	}
	return headers
}

func fissionRequestID(c *call.Call) string {
	if id := c.Request.Header.Get(fissionRequestIDHeader); id != "" && len(id) <= routes.MaxRequestIDBytes {
		return id
	}
	return c.ID
}

// forwarded returns the Forwarded header of a trusted proxy, or else one that names the host that the client asked for.
func forwarded(c *call.Call) string {
	if !c.FromTrustedProxy {
		return forwardedHost(c.Request.Host)
	}
	header := c.Request.Header
	return cmp.Or(strings.Join(header["Forwarded"], ", "), forwardedHost(cmp.Or(header.Get("X-Forwarded-Host"), c.Request.Host)))
}

// fissionReply adds the reply headers that Fission's router would add.
type fissionReply struct{}

// OnReply implements call.Hook.
func (fissionReply) OnReply(c *call.Call, r call.Reply) {
	r.Header.Set(fissionRequestIDHeader, fissionRequestID(c))
	if r.Header.Get(stoke.ErrorHeader) != "" {
		r.Header.Set(fissionComponentHeader, "router")
	}
}

func fullURL(r *http.Request) string {
	if strings.HasPrefix(r.RequestURI, "/") {
		return r.RequestURI
	}
	return r.URL.RequestURI()
}

func forwardedHost(host string) string {
	if strings.ContainsAny(host, `[;,=" `) {
		host = strconv.Quote(host)
	}
	return "host=" + host + ";"
}

// isLoadPath reports whether any image's server might read the path as /specialize or /v2/specialize. The match is broad
// because various servers ignore case, escapes, empty segments, path parameters, a file extension, or the rest of the
// path.
func isLoadPath(escaped string) bool {
	plain, err := url.PathUnescape(escaped)
	if err != nil {
		return true
	}
	plain = strings.ReplaceAll(plain, `\`, "/")
	// Servers disagree on what a dot segment undoes, and on whether // starts a host.
	isAmbiguous := strings.HasPrefix(plain, "//")
	var names []string
	for segment := range strings.SplitSeq(plain, "/") {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if segment = strings.TrimSpace(segment); segment == "." || segment == ".." {
			isAmbiguous = true
		} else if segment != "" {
			names = append(names, segment)
		}
	}
	at := slices.IndexFunc(names, func(name string) bool {
		name, _, _ = strings.Cut(name, ".")
		return strings.EqualFold(name, "specialize")
	})
	return at == 0 || at == 1 && strings.EqualFold(names[0], "v2") || at > 0 && isAmbiguous
}

package gateway

import (
	"cmp"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	fissionRequestIDHeader = "X-Fission-Request-Id"
	fissionComponentHeader = "X-Fission-Component"
)

var errLoadPath = &refusal{http.StatusForbidden, "load-path", "A Fission image loads code at this path, so it cannot be called."}

// fissionFunction is what Fission's router tells a function about itself.
type fissionFunction struct {
	name, namespace, uid, version string
	standby                       bool
}

// fissionOf returns nil unless the service's pods may run one of Fission's images.
func fissionOf(sks *v1.ServerlessService) *fissionFunction {
	owner := metav1.GetControllerOfNoCopy(sks)
	if sks.Spec.Fission == nil || owner == nil {
		return nil
	}
	return &fissionFunction{sks.Name, sks.Namespace, string(owner.UID), strconv.FormatInt(sks.Spec.Fission.Generation, 10), sks.Spec.Fission.Standby}
}

// followFission gives a routed call the path and headers that Fission's router would, if its service needs
// them. It returns a refusal for a call that must not reach the image.
func (c *call) followFission(r *http.Request) *refusal {
	if c.fission = c.service.fission.Load(); c.fission == nil {
		return nil
	}
	if c.fission.standby {
		c.fission = nil
	} else if trigger := c.match.Trigger; trigger != nil && trigger.Status.Route.Prefix == "" {
		// Most images serve only the root, and a function reads its path from a header.
		c.match.Path = "/"
	}
	if c.fissionID = r.Header.Get(fissionRequestIDHeader); c.fissionID == "" || len(c.fissionID) > routes.MaxRequestIDBytes {
		c.fissionID = c.id
	}
	if isLoadPath(c.match.Path) {
		return errLoadPath
	}
	return nil
}

// rewriteForFission comes after rewrite, whose rules on forwarded headers hold.
func (c *call) rewriteForFission(r *httputil.ProxyRequest) {
	if c.fission == nil {
		return
	}
	// The transport fills in the pod's address.
	if r.Out.Host = ""; c.fromPeer {
		return
	}
	headers := map[string]string{
		"X-Fission-Function-Name":            c.fission.name,
		"X-Fission-Function-Namespace":       c.fission.namespace,
		"X-Fission-Function-Uid":             c.fission.uid,
		"X-Fission-Function-Resourceversion": c.fission.version,
		"X-Fission-Full-Url":                 fullURL(r.In),
		fissionRequestIDHeader:               c.fissionID,
		"Forwarded":                          cmp.Or(strings.Join(r.Out.Header["Forwarded"], ", "), forwardedHost(r.Out.Header.Get("X-Forwarded-Host"))),
	}
	for name, value := range c.match.Parameters {
		// What a header cannot hold stays escaped.
		if plain, err := url.PathUnescape(value); err == nil && !strings.ContainsFunc(plain, unicode.IsControl) {
			value = plain
		}
		headers["X-Fission-Params-"+name] = value
	}
	for name, value := range headers {
		for other := range r.Out.Header {
			if len(other) == len(name) && routes.HasHeaderPrefix(other, strings.ReplaceAll(name, "_", "-")) {
				delete(r.Out.Header, other)
			}
		}
		r.Out.Header.Set(name, value)
	}
}

// replyAsFission adds what Fission's router does to a reply, which may be the gateway's own.
func (c *call) replyAsFission(header http.Header) {
	if c.fission == nil {
		return
	}
	header.Set(fissionRequestIDHeader, c.fissionID)
	if header.Get(stoke.ErrorHeader) != "" {
		header.Set(fissionComponentHeader, "router")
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

// isLoadPath finds /specialize and /v2/specialize as any image's server may read them. Between them, those
// ignore case, escapes, empty segments, path parameters, a file's extension and all that follows.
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

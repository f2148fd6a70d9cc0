package routes

import (
	"iter"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Sharing tells which hosts and paths no trigger can claim for its own namespace.
type Sharing interface {
	// IsSharedHost reports whether every namespace may have routes on a host.
	IsSharedHost(host string) bool

	// IsNamespace reports whether the first segment of a path is the name of a namespace, which then owns it.
	IsNamespace(segment string) bool
}

// NoSharing has no shared hosts and no namespaces. It is for a Table outside a gateway, which has no cluster to consult.
type NoSharing struct{}

// IsSharedHost implements Sharing.
func (NoSharing) IsSharedHost(string) bool { return false }

// IsNamespace implements Sharing.
func (NoSharing) IsNamespace(string) bool { return false }

// IsShared reports whether a route has no host or a shared host. Namespaces then compete for the first segment of the
// path, and not for the host.
func IsShared(sharing Sharing, route *v1.HTTPTriggerSpec) bool {
	return route.Host == "" || sharing.IsSharedHost(route.Host)
}

// FirstSegment returns the text with which a route's path starts. It is empty for the root, and for a parameter.
func FirstSegment(route *v1.HTTPTriggerSpec) string {
	if segments := parse(route); len(segments) > 0 && !segments[0].parameter {
		return segments[0].text
	}
	return ""
}

// WildcardsOver returns the wildcards that cover a host, most specific first. The host may itself be a wildcard.
func WildcardsOver(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// Only the end of an overlong host is used, since no wildcard is longer than a DNS name. Otherwise a client's
		// Host header with many dots would be copied once for each dot.
		rest := strings.TrimPrefix(host[max(0, len(host)-validation.DNS1123SubdomainMaxLength-1):], "*.")
		for {
			var hasParent bool
			if _, rest, hasParent = strings.Cut(rest, "."); !hasParent || !yield("*."+rest) {
				return
			}
		}
	}
}

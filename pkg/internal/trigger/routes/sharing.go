package routes

import (
	"iter"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Sharing tells which hosts and paths no trigger can claim for its own namespace.
type Sharing interface {
	// IsSharedHost reports whether all namespaces have routes on a host.
	IsSharedHost(host string) bool

	// IsNamespace reports whether the first segment of a path is the name of a namespace, which then owns it.
	IsNamespace(segment string) bool
}

// NoSharing is for a table that is not a gateway's, and so knows of no cluster.
type NoSharing struct{}

// IsSharedHost implements Sharing.
func (NoSharing) IsSharedHost(string) bool { return false }

// IsNamespace implements Sharing.
func (NoSharing) IsNamespace(string) bool { return false }

// IsShared reports whether a route competes with other namespaces for its first segment, and not for its host.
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

// WildcardsOver returns the wildcards that cover a name or a longer wildcard, from the longest.
func WildcardsOver(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// No wildcard is longer, and a client's Host of many dots would be copied once for each.
		rest := strings.TrimPrefix(host[max(0, len(host)-validation.DNS1123SubdomainMaxLength-1):], "*.")
		for {
			var hasParent bool
			if _, rest, hasParent = strings.Cut(rest, "."); !hasParent || !yield("*."+rest) {
				return
			}
		}
	}
}

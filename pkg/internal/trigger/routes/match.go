package routes

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Match is the outcome of a look-up.
type Match struct {
	// Trigger is nil if no route matches.
	Trigger *v1.HTTPTrigger

	// Path is the path that the function should see, Prefix is the part that was stripped from it, and Parameters are the
	// values of the path's parameters. All are still escaped.
	Path, Prefix string
	Parameters   map[string]string

	// Allowed lists, when no route matches, the methods with which one would.
	Allowed []string
}

// MatchRequest is like Match, except that a CORS preflight goes to the route of the method that it asks about. A route
// that lists OPTIONS explicitly takes precedence, since its purpose is to answer preflights.
func (t *Table) MatchRequest(host, path string, r *http.Request) Match {
	match := t.Match(host, r.Method, path)
	if !IsPreflight(r) || match.Trigger != nil && slices.Contains(match.Trigger.Status.Route.Methods, r.Method) {
		return match
	}
	if intended := t.Match(host, r.Header.Get("Access-Control-Request-Method"), path); intended.Trigger != nil {
		return intended
	}
	return match
}

// IsPreflight reports whether a browser is asking if it may send a request from another origin.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != "" && r.Header.Get("Origin") != ""
}

// Match finds the route of a request, given its lower-case host with no port and its escaped path.
func (t *Table) Match(host, method, path string) Match {
	t.mu.RLock()
	defer t.mu.RUnlock()

	s := search{method: method}
	roots := t.rootsNaming(host, make([]*node, 0, 2))
	if len(roots) > 0 && !t.sharing.IsSharedHost(host) {
		s.owners = roots[0]
	} else {
		roots = append(roots[:0], t.hosts[host], t.hosts[""])
		s.restrictToOwnerOfSegment(t.sharing, roots, path)
	}
	for _, root := range roots {
		if r := s.below(root, path); r != nil {
			return r.bind(path)
		}
	}
	if slices.Contains(s.allowed, http.MethodGet) {
		s.allowed = append(s.allowed, http.MethodHead)
	}
	slices.Sort(s.allowed)
	return Match{Allowed: slices.Compact(s.allowed)}
}

// rootsNaming appends the routes of a host itself, and then those of each wildcard over it.
func (t *Table) rootsNaming(host string, roots []*node) []*node {
	if root := t.hosts[host]; root != nil && host != "" {
		roots = append(roots, root)
	}
	for wildcard := range WildcardsOver(host) {
		if root := t.hosts[wildcard]; root != nil {
			roots = append(roots, root)
		}
	}
	return roots
}

type search struct {
	method  string
	allowed []string

	// These restrict which namespaces' routes may match: to namespace if that is set, and to the namespaces with routes
	// below owners if that is set. Otherwise a request for which the owner of the host or path has no route would go to
	// another namespace's wildcard or prefix.
	namespace string
	owners    *node
}

func (s *search) restrictToOwnerOfSegment(sharing Sharing, roots []*node, path string) {
	// A base URL that ends in a slash gives //a/b, which is still meant for the owner of /a.
	first, _, _ := strings.Cut(strings.TrimLeft(path, "/"), "/")
	if first = unescape(first); sharing.IsNamespace(first) {
		s.namespace = first
		return
	}
	for _, root := range roots {
		if root != nil && s.owners == nil {
			s.owners = root.children[segment{text: first}]
		}
	}
}

func (s *search) admits(namespace string) bool {
	return (s.namespace == "" || s.namespace == namespace) && (s.owners == nil || s.owners.namespaces[namespace] > 0)
}

// below finds the route for the rest of a path, below node n. At each segment, literal text takes precedence over a
// parameter, and both take precedence over a prefix route that ends at n.
func (s *search) below(n *node, path string) *route {
	if n == nil {
		return nil
	}
	if path == "" {
		if r := s.among(n.paths); r != nil {
			return r
		}
		return s.among(n.prefixes)
	}
	first, rest := cutSegment(path)
	if r := s.below(n.children[segment{text: unescape(first)}], rest); r != nil {
		return r
	}
	if first != "" {
		if r := s.below(n.children[anyParameter], rest); r != nil {
			return r
		}
	}
	return s.among(n.prefixes)
}

func (s *search) among(routes []*route) *route {
	for _, r := range routes {
		if !s.admits(r.trigger.Namespace) {
			continue
		}
		if allows(r.trigger.Status.Route, s.method) {
			return r
		}
		s.allowed = append(s.allowed, r.trigger.Status.Route.Methods...)
	}
	return nil
}

// cutSegment splits "/a/b" into "a" and "/b".
func cutSegment(path string) (first, rest string) {
	first, _, _ = strings.Cut(path[1:], "/")
	return first, path[1+len(first):]
}

func (r *route) bind(path string) Match {
	match := Match{Trigger: r.trigger, Path: path}
	rest := path
	for _, s := range r.segments {
		var value string
		if value, rest = cutSegment(rest); s.parameter {
			if match.Parameters == nil {
				match.Parameters = map[string]string{}
			}
			match.Parameters[s.text] = value
		}
	}
	if r.trigger.Status.Route.StripPrefix {
		match.Path, match.Prefix = cmp.Or(rest, "/"), strings.TrimSuffix(path, rest)
	}
	return match
}

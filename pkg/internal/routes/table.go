package routes

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/index"
)

// Table holds the routes in force. A change or a match costs the length of one path, however many there are.
type Table struct {
	mu     sync.RWMutex
	hosts  map[string]*node
	routes map[types.NamespacedName]*route
}

type route struct {
	trigger  *v1.HTTPTrigger
	segments []segment
}

// node is a pattern, as far as it has been read. Its routes are kept from the oldest.
type node struct {
	children map[segment]*node
	paths    []*route
	prefixes []*route
}

// anyParameter is the edge of every parameter, whatever its name.
var anyParameter = segment{parameter: true}

func (s segment) edge() segment {
	if s.parameter {
		return anyParameter
	}
	return s
}

// NewTable returns an empty Table.
func NewTable() *Table {
	return &Table{hosts: map[string]*node{}, routes: map[types.NamespacedName]*route{}}
}

// Set replaces the route of a key with trigger's route in force. With no trigger, or no route, it removes it.
func (t *Table) Set(key types.NamespacedName, trigger *v1.HTTPTrigger) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.routes[key]; old != nil {
		delete(t.routes, key)
		if host := old.trigger.Status.Route.Host; t.hosts[host].remove(old, old.segments) {
			delete(t.hosts, host)
		}
	}
	if trigger == nil || trigger.Status.Route == nil {
		return
	}

	r := &route{trigger: trigger, segments: parse(trigger.Status.Route)}
	t.routes[key] = r
	n := ensure(t.hosts, trigger.Status.Route.Host)
	for _, s := range r.segments {
		n = ensure(n.children, s.edge())
	}
	list := n.listOf(r)
	*list = append(*list, r)
	slices.SortFunc(*list, func(a, b *route) int { return index.ByAge(a.trigger, b.trigger) })
}

func ensure[K comparable](nodes map[K]*node, key K) *node {
	if nodes[key] == nil {
		nodes[key] = &node{children: map[segment]*node{}}
	}
	return nodes[key]
}

func (n *node) listOf(r *route) *[]*route {
	if r.trigger.Status.Route.Prefix != "" {
		return &n.prefixes
	}
	return &n.paths
}

// remove reports whether it left n empty.
func (n *node) remove(r *route, rest []segment) bool {
	if len(rest) == 0 {
		list := n.listOf(r)
		*list = slices.DeleteFunc(*list, func(other *route) bool { return other == r })
	} else if edge := rest[0].edge(); n.children[edge].remove(r, rest[1:]) {
		delete(n.children, edge)
	}
	return len(n.children)+len(n.paths)+len(n.prefixes) == 0
}

// Match is the outcome of a look-up.
type Match struct {
	// Trigger is nil if no route matches.
	Trigger *v1.HTTPTrigger

	// Path is what the function should see, and Parameters its parameters. Both are still escaped.
	Path       string
	Parameters map[string]string

	// Allowed lists, when no route matches, the methods with which one would.
	Allowed []string
}

// Match finds the route of a request, given its lower-case host with no port and its escaped path.
func (t *Table) Match(host, method, path string) Match {
	t.mu.RLock()
	defer t.mu.RUnlock()

	s := search{method: method}
	r := s.below(t.hosts[host], path)
	// No wildcard is longer, and a client's Host of many dots would be copied once for each.
	for rest, more := host[max(0, len(host)-validation.DNS1123SubdomainMaxLength-1):], true; r == nil && more; {
		if _, rest, more = strings.Cut(rest, "."); more {
			r = s.below(t.hosts["*."+rest], path)
		}
	}
	if r == nil {
		r = s.below(t.hosts[""], path)
	}
	if r == nil {
		if slices.Contains(s.allowed, http.MethodGet) {
			s.allowed = append(s.allowed, http.MethodHead)
		}
		slices.Sort(s.allowed)
		return Match{Allowed: slices.Compact(s.allowed)}
	}
	return r.bind(path)
}

type search struct {
	method  string
	allowed []string
}

// below tries, at each segment, text before a parameter, and both before a prefix that ends here.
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
		match.Path = cmp.Or(rest, "/")
	}
	return match
}

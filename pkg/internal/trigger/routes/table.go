package routes

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
)

// Table holds the routes in force. A change or a match costs the length of one path, however many there are.
type Table struct {
	sharing Sharing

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

	// namespaces counts each one's routes at and below a host or a first segment. Deeper nodes have no owner.
	namespaces map[string]int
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
func NewTable(sharing Sharing) *Table {
	return &Table{sharing: sharing, hosts: map[string]*node{}, routes: map[types.NamespacedName]*route{}}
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
	n.count(r)
	for depth, s := range r.segments {
		if n = ensure(n.children, s.edge()); depth == 0 {
			n.count(r)
		}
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

func (n *node) count(r *route) {
	if n.namespaces == nil {
		n.namespaces = map[string]int{}
	}
	n.namespaces[r.trigger.Namespace]++
}

func (n *node) listOf(r *route) *[]*route {
	if r.trigger.Status.Route.Prefix != "" {
		return &n.prefixes
	}
	return &n.paths
}

// remove reports whether it left n empty.
func (n *node) remove(r *route, rest []segment) bool {
	if namespace := r.trigger.Namespace; n.namespaces[namespace] > 1 {
		n.namespaces[namespace]--
	} else {
		delete(n.namespaces, namespace)
	}
	if len(rest) == 0 {
		list := n.listOf(r)
		*list = slices.DeleteFunc(*list, func(other *route) bool { return other == r })
	} else if edge := rest[0].edge(); n.children[edge].remove(r, rest[1:]) {
		delete(n.children, edge)
	}
	return len(n.children)+len(n.paths)+len(n.prefixes) == 0
}

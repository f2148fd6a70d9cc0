package service

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/access"
	"stoke.dev/stoke/pkg/gateway/internal/upstream"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// Registry finds services.
type Registry struct {
	// PodOptions configures the connections to Functions' pods. For other services, whose pods have no agent, AgentPort is
	// cleared.
	PodOptions upstream.PodOptions

	tally *Tally

	mu   sync.RWMutex
	keys map[types.NamespacedName]*Service
	uids map[types.UID]*Service

	// ips are public Services' addresses, and hosts the names that ServerlessServices have asked for.
	ips, hosts map[string]*Service

	// names counts the namespaces that have a service of each name.
	names map[string]int
}

// NewRegistry returns an empty Registry, whose services report their requests to the Tally.
func NewRegistry(tally *Tally) *Registry {
	return &Registry{
		tally:      tally,
		PodOptions: upstream.DefaultPodOptions,
		keys:       map[types.NamespacedName]*Service{},
		uids:       map[types.UID]*Service{},
		ips:        map[string]*Service{},
		hosts:      map[string]*Service{},
		names:      map[string]int{},
	}
}

// Sync updates one service from the result of read, which is nil if the service does not exist. Two informers call Sync,
// so read runs under the Registry's lock. Otherwise an older view could overwrite a newer one.
func (r *Registry) Sync(key types.NamespacedName, read func() (*v1.ServerlessService, []index.Endpoint)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sks, endpoints := read()

	old := r.keys[key]
	if old != nil {
		unregister(r.ips, old, old.Object().Status.ClusterIP)
		unregister(r.hosts, old, old.Object().Status.Hosts...)
		if sks == nil || sks.UID != old.UID {
			delete(r.keys, key)
			delete(r.uids, old.UID)
			if r.names[key.Name]--; r.names[key.Name] == 0 {
				delete(r.names, key.Name)
			}
			old.close()
		}
	}
	if sks == nil {
		return
	}

	s := r.uids[sks.UID]
	if s == nil {
		s = &Service{Key: key, UID: sks.UID, tally: r.tally, IsFunction: labels.BelongsToFunction(sks), draining: map[types.UID]*Pod{}}
		if s.podOptions = r.PodOptions; !s.IsFunction {
			s.podOptions.AgentPort = 0
		}
		r.uids[sks.UID] = s
		r.names[key.Name]++
	}
	r.keys[key] = s
	if sks.Status.ClusterIP != "" {
		r.ips[sks.Status.ClusterIP] = s
	}
	for _, host := range sks.Status.Hosts {
		r.hosts[host] = s
	}
	s.object.Store(sks)
	s.setProtocol(sks.Spec.Protocol)
	s.callee.Store(calleeOf(sks, endpoints))
	s.setEndpoints(endpoints)
}

func calleeOf(sks *v1.ServerlessService, endpoints []index.Endpoint) *access.Callee {
	callee := &access.Callee{Namespace: sks.Namespace, Profile: sks.Status.PodProfile}
	for _, e := range endpoints {
		if address, err := netip.ParseAddrPort(e.HostPort(e.Port)); err == nil && e.IsReady() {
			callee.Pods = append(callee.Pods, address)
		}
	}
	return callee
}

// unregister removes the keys that still map to s. A key that has passed to another service is kept.
func unregister(names map[string]*Service, s *Service, keys ...string) {
	for _, key := range keys {
		if names[key] == s {
			delete(names, key)
		}
	}
}

// ByKey returns nil if there is no such service.
func (r *Registry) ByKey(key types.NamespacedName) *Service {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.keys[key]
}

// CountNamed returns how many namespaces have a service of that name.
func (r *Registry) CountNamed(name string) int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.names[name]
}

// All returns every service.
func (r *Registry) All() []*Service {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.uids))
}

// ByHost finds a service by name.namespace or a longer form of it, by its public Service's cluster IP, or by a host that
// it has asked for. Requested hosts are tried last, so that no service can take over another's name.
func (r *Registry) ByHost(host string) *Service {
	name, rest, _ := strings.Cut(host, ".")
	namespace, domain, _ := strings.Cut(rest, ".")
	if config.IsServiceDomain(domain) {
		if s := r.ByKey(types.NamespacedName{Namespace: namespace, Name: name}); s != nil {
			return s
		}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return cmp.Or(r.ips[host], r.hosts[host])
}

// Answer passes a controller's answer on to the service that it is about.
func (r *Registry) Answer(answer demand.Answer) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.uids[answer.UID]; s != nil {
		s.answer(answer)
	}
}

package gateway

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
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// registry finds services.
type registry struct {
	tally      *tally
	podOptions podOptions

	mu   sync.RWMutex
	keys map[types.NamespacedName]*registration
	uids map[types.UID]*service

	// ips are public Services' addresses, and hosts the names that ServerlessServices have asked for.
	ips, hosts map[string]*service

	// names counts the namespaces that have a service of each name.
	names map[string]int
}

type registration struct {
	*service
	status *v1.ServerlessServiceStatus
}

func newRegistry(tally *tally) *registry {
	return &registry{
		tally:      tally,
		podOptions: podOptions{agentPort: claim.ProbePort, idleTimeout: podIdleTimeout},
		keys:       map[types.NamespacedName]*registration{},
		uids:       map[types.UID]*service{},
		ips:        map[string]*service{},
		hosts:      map[string]*service{},
		names:      map[string]int{},
	}
}

// sync brings one service up to date with what read returns, which is nil if there is none. It reads under
// its lock because two informers call it, and the older view must not come second.
func (r *registry) sync(key types.NamespacedName, read func() (*v1.ServerlessService, []index.Endpoint)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sks, endpoints := read()

	old := r.keys[key]
	if old != nil {
		unregister(r.ips, old.service, old.status.ClusterIP)
		unregister(r.hosts, old.service, old.status.Hosts...)
		if sks == nil || sks.UID != old.uid {
			delete(r.keys, key)
			delete(r.uids, old.uid)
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
		s = &service{key: key, uid: sks.UID, tally: r.tally, isFunction: labels.BelongsToFunction(sks), draining: map[types.UID]*pod{}}
		if s.podOptions = r.podOptions; !s.isFunction {
			s.podOptions.agentPort = 0
		}
		r.uids[sks.UID] = s
		r.names[key.Name]++
	}
	r.keys[key] = &registration{service: s, status: &sks.Status}
	if sks.Status.ClusterIP != "" {
		r.ips[sks.Status.ClusterIP] = s
	}
	for _, host := range sks.Status.Hosts {
		r.hosts[host] = s
	}
	s.setProtocol(sks.Spec.Protocol)
	s.fission.Store(fissionOf(sks))
	s.limits.Store(sks.Status.Limits)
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

// unregister leaves alone a name that has passed to another service.
func unregister(names map[string]*service, s *service, keys ...string) {
	for _, key := range keys {
		if names[key] == s {
			delete(names, key)
		}
	}
}

func (r *registry) byKey(key types.NamespacedName) *service {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if found := r.keys[key]; found != nil {
		return found.service
	}
	return nil
}

// countNamed returns how many namespaces have a service of that name.
func (r *registry) countNamed(name string) int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.names[name]
}

func (r *registry) all() []*service {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.uids))
}

// byHost knows name.namespace with any of its longer forms, and a public Service's cluster IP. Those come
// before the hosts that services ask for, so that none can take another's own name.
func (r *registry) byHost(host string) *service {
	name, rest, _ := strings.Cut(host, ".")
	namespace, domain, _ := strings.Cut(rest, ".")
	if config.IsServiceDomain(domain) {
		if s := r.byKey(types.NamespacedName{Namespace: namespace, Name: name}); s != nil {
			return s
		}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return cmp.Or(r.ips[host], r.hosts[host])
}

func (r *registry) answer(answer demand.Answer) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.uids[answer.UID]; s != nil {
		s.answer(answer)
	}
}

package gateway

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/network"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/claim"
	"stoke.dev/stoke/pkg/internal/demand"
	"stoke.dev/stoke/pkg/internal/index"
	"stoke.dev/stoke/pkg/internal/marks"
)

// registry finds services.
type registry struct {
	tally     *tally
	agentPort int

	mu   sync.RWMutex
	keys map[types.NamespacedName]*registration
	uids map[types.UID]*service

	// ips are public Services' addresses, and hosts the names that ServerlessServices have asked for.
	ips, hosts map[string]*service
}

type registration struct {
	*service
	status *v1.ServerlessServiceStatus
}

func newRegistry(tally *tally) *registry {
	return &registry{
		tally:     tally,
		agentPort: claim.ProbePort,
		keys:      map[types.NamespacedName]*registration{},
		uids:      map[types.UID]*service{},
		ips:       map[string]*service{},
		hosts:     map[string]*service{},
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
			old.close()
		}
	}
	if sks == nil {
		return
	}

	s := r.uids[sks.UID]
	if s == nil {
		s = &service{key: key, uid: sks.UID, tally: r.tally, isFunction: marks.BelongsToFunction(sks), draining: map[types.UID]*pod{}}
		if s.isFunction {
			s.agentPort = r.agentPort
		}
		r.uids[sks.UID] = s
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
	s.setEndpoints(endpoints)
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
	if domain == "" || domain == "svc" || domain == "svc."+network.GetClusterDomainName() {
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

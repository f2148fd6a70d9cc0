package gateway

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

const (
	// pushedTTL is how long a pod that the controller announced is kept with no EndpointSlice to confirm it.
	pushedTTL = 10 * time.Second

	// A pod that took no connection is left alone for a while. A new one may be just about to listen.
	minSuspension = 5 * time.Millisecond
	maxSuspension = 500 * time.Millisecond
)

// setEndpoints follows the service's EndpointSlices, which overrule what the controller announced,
// except that a pod may serve before the kubelet has found it ready.
func (s *service) setEndpoints(endpoints []index.Endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaving = sets.New[types.UID]()
	ready := map[types.UID]string{}
	for _, e := range endpoints {
		if e.IsReady() {
			ready[e.TargetRef.UID] = e.HostPort(e.Port)
		} else if ptr.Deref(e.Conditions.Terminating, false) {
			s.leaving.Insert(e.TargetRef.UID)
		}
	}
	s.remove(func(p *pod) bool { return (p.listed || s.leaving.Has(p.uid)) && ready[p.uid] != p.address })
	for _, p := range s.pods {
		// That it took no connection while it was starting says nothing.
		if !p.listed {
			p.outage.end()
		}
		_, p.listed = ready[p.uid]
		delete(ready, p.uid)
	}
	for uid, address := range ready {
		s.add(uid, address).listed = true
	}
	s.dispatch()
}

// setProtocol drops the pods if it changes, for setEndpoints to add them again.
func (s *service) setProtocol(protocol v1.Protocol) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.protocol != protocol {
		s.protocol = protocol
		s.remove(func(*pod) bool { return true })
		clear(s.draining)
	}
}

func (s *service) speaksH2C() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.protocol == v1.ProtocolH2C
}

// answer takes the controller's word for pods that no EndpointSlice shows yet, or for there being none.
func (s *service) answer(answer demand.Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, announced := range answer.Pods {
		if s.leaving.Has(announced.UID) || slices.ContainsFunc(s.pods, func(p *pod) bool { return p.uid == announced.UID }) {
			continue
		}
		pushed := s.add(announced.UID, announced.Address)
		time.AfterFunc(pushedTTL, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.remove(func(p *pod) bool { return p == pushed && !p.listed })
		})
	}
	if answer.Pause != nil {
		s.setPaused(*answer.Pause)
	}
	s.dispatch()
	if answer.Refusal != "" && s.isStarved() {
		s.refuseAll(errCannotStart(answer.Refusal))
	}
}

func (s *service) setPaused(paused bool) {
	if s.pause != nil {
		s.pause.Stop()
		s.pause = nil
	}
	for _, p := range s.pods {
		p.paused = paused
	}
	if paused {
		s.pause = time.AfterFunc(demand.PauseTTL, func() { s.answer(demand.Answer{Pause: new(false)}) })
	}
}

func (s *service) suspend(p *pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.suspended {
		return
	}
	p.suspended = true
	time.AfterFunc(min(minSuspension+time.Since(p.addedAt)/10, maxSuspension), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		p.suspended = false
		s.dispatch()
	})
}

// close lets the requests in flight finish, and refuses the rest.
func (s *service) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleted = true
	s.remove(func(*pod) bool { return true })
	s.refuseAll(errTargetMissing)
}

// add takes back a pod whose readiness has flapped, so that its requests still count against the limit.
func (s *service) add(uid types.UID, address string) *pod {
	p := s.draining[uid]
	if delete(s.draining, uid); p == nil || p.address != address {
		p = newPod(uid, address, s.podOptions, s.protocol)
	}
	// A pause that has ended meanwhile has not reached a pod that was draining.
	p.removed, p.listed, p.paused = false, false, p.paused && s.pause != nil
	s.pods = append(s.pods, p)
	return p
}

// remove closes the pods' idle connections, since a pod has drained only when it has none.
func (s *service) remove(matches func(*pod) bool) {
	s.pods = slices.DeleteFunc(s.pods, func(p *pod) bool {
		if p.removed = matches(p); p.removed {
			p.transport.CloseIdleConnections()
			if p.inFlight > 0 {
				s.draining[p.uid] = p
			}
		}
		return p.removed
	})
}

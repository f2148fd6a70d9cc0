package service

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
	"stoke.dev/stoke/pkg/gateway/internal/upstream"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

const (
	// pushedTTL is how long a pod that the controller announced is kept with no EndpointSlice to confirm it.
	pushedTTL = 10 * time.Second

	// These bound how long a pod is skipped after a failed connection. The time grows with the pod's age, because a new
	// pod may be just about to listen.
	minSuspension = 5 * time.Millisecond
	maxSuspension = 500 * time.Millisecond
)

// setEndpoints updates the pods from the service's EndpointSlices, which override the controller's announcements. The
// exception is an announced pod that is not yet listed as ready: it stays, because a pod can serve before the kubelet has
// found it ready.
func (s *Service) setEndpoints(endpoints []index.Endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.terminating = sets.New[types.UID]()
	ready := map[types.UID]string{}
	for _, e := range endpoints {
		if e.IsReady() {
			ready[e.TargetRef.UID] = e.HostPort(e.Port)
		} else if ptr.Deref(e.Conditions.Terminating, false) {
			s.terminating.Insert(e.TargetRef.UID)
		}
	}
	s.remove(func(p *Pod) bool { return (p.listed || s.terminating.Has(p.uid)) && ready[p.uid] != p.address })
	for _, p := range s.pods {
		// Connections that failed while the pod was starting do not count as an outage.
		if !p.listed {
			p.Outage.End()
		}
		_, p.listed = ready[p.uid]
		delete(ready, p.uid)
	}
	for uid, address := range ready {
		s.add(uid, address).listed = true
	}
	s.dispatch()
}

// setProtocol removes all pods if the protocol has changed, so that setEndpoints adds them again with the new protocol.
func (s *Service) setProtocol(protocol v1.Protocol) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.protocol != protocol {
		s.protocol = protocol
		s.remove(func(*Pod) bool { return true })
		clear(s.draining)
	}
}

// answer applies a controller's answer. It may announce pods that no EndpointSlice shows yet, pause or resume the pods, or
// say that the function cannot start.
func (s *Service) answer(answer demand.Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, announced := range answer.Pods {
		if s.terminating.Has(announced.UID) || slices.ContainsFunc(s.pods, func(p *Pod) bool { return p.uid == announced.UID }) {
			continue
		}
		pushed := s.add(announced.UID, announced.Address)
		time.AfterFunc(pushedTTL, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.remove(func(p *Pod) bool { return p == pushed && !p.listed })
		})
	}
	if answer.Pause != nil {
		s.setPaused(*answer.Pause)
	}
	s.dispatch()
	if answer.Refusal != "" && s.isStarved() {
		s.refuseAll(reply.CannotStart(answer.Refusal))
	}
}

func (s *Service) setPaused(paused bool) {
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

// Suspend keeps requests away from a pod for a moment, after a connection to it has failed.
func (s *Service) Suspend(p *Pod) {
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
func (s *Service) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleted = true
	s.remove(func(*Pod) bool { return true })
	s.refuseAll(reply.ErrTargetMissing)
}

// add adds a pod. If the pod was removed and still has requests in flight, as when its readiness flaps, its old entry is
// reused so that those requests still count against the limit.
func (s *Service) add(uid types.UID, address string) *Pod {
	p := s.draining[uid]
	if delete(s.draining, uid); p == nil || p.address != address {
		p = &Pod{Pod: upstream.NewPod(uid, address, s.podOptions, s.protocol), uid: uid, address: address, addedAt: time.Now()}
	}
	// setPaused does not update draining pods, so clear the flag if the pause has ended in the meantime.
	p.removed, p.listed, p.paused = false, false, p.paused && s.pause != nil
	s.pods = append(s.pods, p)
	return p
}

// remove removes the matching pods and closes their idle connections, because a pod cannot finish draining while any is
// open.
func (s *Service) remove(matches func(*Pod) bool) {
	s.pods = slices.DeleteFunc(s.pods, func(p *Pod) bool {
		if p.removed = matches(p); p.removed {
			p.CloseIdleConnections()
			if p.inFlight > 0 {
				s.draining[p.uid] = p
			}
		}
		return p.removed
	})
}

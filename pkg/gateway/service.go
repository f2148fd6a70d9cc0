package gateway

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/access"
)

// service shares a ServerlessService's pods among its requests.
type service struct {
	key        types.NamespacedName
	uid        types.UID
	isFunction bool
	podOptions podOptions
	protocol   v1.Protocol
	tally      *tally
	limits     atomic.Pointer[v1.Limits]
	callee     atomic.Pointer[access.Callee]
	fission    atomic.Pointer[fissionFunction]
	usage      usage

	mu       sync.Mutex
	pods     []*pod
	leaving  sets.Set[types.UID] // terminating, by the EndpointSlices
	draining map[types.UID]*pod  // removed, with requests still in flight
	pause    *time.Timer
	turn     int
	queue    list.List // of chan grant, in order of arrival
	deleted  bool
	count    counter
}

// grant ends a request's wait.
type grant struct {
	pod *pod
	err error
}

// acquire waits for room in a pod, which must then be released.
func (s *service) acquire(ctx context.Context, deadline time.Time) (*pod, error) {
	s.mu.Lock()
	if g := s.admit(); g != (grant{}) {
		s.mu.Unlock()
		return g.pod, g.err
	}
	granted := make(chan grant, 1)
	place := s.queue.PushBack(granted)
	starved := s.isStarved()
	s.mu.Unlock()
	if starved {
		s.tally.urge(s)
	}

	ctx, cancel := context.WithDeadlineCause(ctx, deadline, errStartTimeout)
	defer cancel()
	select {
	case g := <-granted:
		return g.pod, g.err
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.Remove(place)
	select {
	case g := <-granted:
		return g.pod, g.err
	default:
		return nil, context.Cause(ctx)
	}
}

// admit decides on a new request, or returns nothing if that must wait. Room is given to the queue as soon
// as there is any, so a newcomer cannot overtake it.
func (s *service) admit() grant {
	if s.deleted {
		return grant{err: errTargetMissing}
	}
	if p := s.pick(); p != nil {
		return grant{pod: p}
	}
	if s.queue.Len() >= int(s.limits.Load().QueueDepth) {
		return grant{err: errOverloaded}
	}
	return grant{}
}

// pick takes room in the least loaded pod. Equals take turns.
func (s *service) pick() (best *pod) {
	limit := s.limits.Load().MaxRequestsPerPod
	s.turn++
	for i := range s.pods {
		p := s.pods[(s.turn+i)%len(s.pods)]
		if p.isUsable() && (limit == 0 || p.inFlight < limit) && (best == nil || p.inFlight < best.inFlight) {
			best = p
		}
	}
	if best != nil {
		best.inFlight++
	}
	return best
}

func (s *service) release(p *pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.inFlight--
	if p.removed {
		p.transport.CloseIdleConnections()
		if p.inFlight == 0 && s.draining[p.uid] == p {
			delete(s.draining, p.uid)
		}
	}
	s.dispatch()
}

// dispatch gives all the room there is to the requests that have waited longest.
func (s *service) dispatch() {
	for s.queue.Len() > 0 {
		p := s.pick()
		if p == nil {
			return
		}
		s.grant(grant{pod: p})
	}
}

func (s *service) refuseAll(err error) {
	for s.queue.Len() > 0 {
		s.grant(grant{err: err})
	}
}

func (s *service) grant(g grant) { s.queue.Remove(s.queue.Front()).(chan grant) <- g }

func (s *service) isStarved() bool { return s.queue.Len() > 0 && !s.hasUsablePod() }

func (s *service) isUnreachable() bool {
	return len(s.pods) > 0 && !slices.ContainsFunc(s.pods, func(p *pod) bool { return !p.listed || !p.outage.isLasting() })
}

func (s *service) hasUsablePod() bool { return slices.ContainsFunc(s.pods, (*pod).isUsable) }

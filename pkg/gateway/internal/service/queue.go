package service

import (
	"context"
	"slices"
	"time"

	"stoke.dev/stoke/pkg/gateway/internal/reply"
)

// grant ends a request's wait.
type grant struct {
	pod *Pod
	err error
}

// Acquire waits for room in a pod, which must then be released. Its error is a refusal, or the cause of the end of ctx.
func (s *Service) Acquire(ctx context.Context, deadline time.Time) (*Pod, error) {
	s.mu.Lock()
	if g := s.tryAcquire(); g != (grant{}) {
		s.mu.Unlock()
		return g.pod, g.err
	}
	granted := make(chan grant, 1)
	place := s.queue.PushBack(granted)
	starved := s.isStarved()
	s.mu.Unlock()
	if starved {
		s.tally.reportNow(s)
	}

	ctx, cancel := context.WithDeadlineCause(ctx, deadline, reply.ErrStartTimeout)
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

// tryAcquire returns a pod or a refusal for a new request, or the zero grant if the request must wait. A new request
// cannot overtake the queue, because dispatch gives room to queued requests as soon as there is any.
func (s *Service) tryAcquire() grant {
	if s.deleted {
		return grant{err: reply.ErrTargetMissing}
	}
	if p := s.pick(); p != nil {
		return grant{pod: p}
	}
	if s.queue.Len() >= int(s.Limits().QueueDepth) {
		return grant{err: reply.ErrOverloaded}
	}
	return grant{}
}

// pick takes room in the least loaded pod, or returns nil if no pod has room. Equally loaded pods take turns.
func (s *Service) pick() (best *Pod) {
	limit := s.Limits().MaxRequestsPerPod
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

// Release gives back the room that Acquire took.
func (s *Service) Release(p *Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.inFlight--
	if p.removed {
		p.CloseIdleConnections()
		if p.inFlight == 0 && s.draining[p.uid] == p {
			delete(s.draining, p.uid)
		}
	}
	s.dispatch()
}

// dispatch gives all the room there is to the requests that have waited longest.
func (s *Service) dispatch() {
	for s.queue.Len() > 0 {
		p := s.pick()
		if p == nil {
			return
		}
		s.grant(grant{pod: p})
	}
}

func (s *Service) refuseAll(err error) {
	for s.queue.Len() > 0 {
		s.grant(grant{err: err})
	}
}

func (s *Service) grant(g grant) { s.queue.Remove(s.queue.Front()).(chan grant) <- g }

func (s *Service) isStarved() bool { return s.queue.Len() > 0 && !s.hasUsablePod() }

func (s *Service) isUnreachable() bool {
	return len(s.pods) > 0 && !slices.ContainsFunc(s.pods, func(p *Pod) bool { return !p.listed || !p.Outage.IsLasting() })
}

func (s *Service) hasUsablePod() bool { return slices.ContainsFunc(s.pods, (*Pod).isUsable) }

package service

import (
	"context"
	"sync"
	"time"

	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// counter counts a service's requests, in flight or waiting. Reports carry the peak over the current and the previous
// interval, so that a call shorter than an interval is not missed.
type counter struct {
	now, peak, lastPeak int32

	// diverted is how many of now are being served by the service's candidate.
	diverted int32
}

// enter counts a request, and reports whether that makes a new peak.
func (c *counter) enter() (isRising bool) {
	c.now++
	isRising = c.now > max(c.peak, c.lastPeak)
	c.peak = max(c.peak, c.now)
	return isRising
}

// Enter counts a request, and reports whether the service has no usable pod. A new peak is reported to the controllers at
// once, because it may need another pod.
func (s *Service) Enter() (isCold bool) {
	s.mu.Lock()
	isCold = !s.hasUsablePod()
	rising := s.count.enter()
	s.mu.Unlock()
	if rising {
		s.tally.reportNow(s)
	}
	return isCold
}

// Leave stops counting a request that Enter counted.
func (s *Service) Leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count.now--
}

// EnterDiverted counts as demand a request that the service's candidate serves. The service thus keeps enough pods to take
// all calls back at once, when the candidate fails or is promoted.
func (s *Service) EnterDiverted() {
	s.mu.Lock()
	s.count.diverted++
	rising := s.count.enter()
	s.mu.Unlock()
	if rising {
		s.tally.reportNow(s)
	}
}

// LeaveDiverted stops counting a request that EnterDiverted counted.
func (s *Service) LeaveDiverted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count.diverted--
	s.count.now--
}

// Load returns the number of requests that pods have, the number that wait, and the number of pods.
func (s *Service) Load() (active, queued int64, pods int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(s.count.now-s.count.diverted) - int64(s.queue.Len()), int64(s.queue.Len()), len(s.pods)
}

func (s *Service) demand(newInterval bool) demand.Count {
	s.mu.Lock()
	defer s.mu.Unlock()
	if newInterval {
		s.count.lastPeak, s.count.peak = s.count.peak, s.count.now
	}
	return demand.Count{Service: s.Key, UID: s.UID, Requests: max(s.count.peak, s.count.lastPeak), Starved: s.isStarved(), Unreachable: s.isUnreachable()}
}

// Tally tracks which services have requests, so that building a report takes no time for idle services.
type Tally struct {
	gateway string
	urgent  chan struct{}

	mu     sync.Mutex
	active map[*Service]struct{}
}

// NewTally returns an empty Tally for the named gateway.
func NewTally(gateway string) *Tally {
	return &Tally{gateway: gateway, urgent: make(chan struct{}, 1), active: map[*Service]struct{}{}}
}

// reportNow asks for a report without waiting for the next interval. The service must not be locked.
func (t *Tally) reportNow(s *Service) {
	t.mu.Lock()
	t.active[s] = struct{}{}
	t.mu.Unlock()
	select {
	case t.urgent <- struct{}{}:
	default:
	}
}

// Report sends reports until ctx ends. The periodic reports also carry the counts that steps returns.
func (t *Tally) Report(ctx context.Context, steps func() []demand.StepCount, send func(demand.Report)) {
	ticker := time.NewTicker(demand.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.urgent:
			send(t.snapshot(false))
		case <-ticker.C:
			report := t.snapshot(true)
			report.Steps = steps()
			send(report)
		}
	}
}

func (t *Tally) snapshot(newInterval bool) demand.Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	report := demand.Report{Gateway: t.gateway}
	starved := 0
	for s := range t.active {
		if count := s.demand(newInterval); count.Requests > 0 {
			report.Counts = append(report.Counts, count)
			// The controller handles the counts in order, so services that are waiting for a first pod go to the front.
			if last := len(report.Counts) - 1; count.Starved {
				report.Counts[starved], report.Counts[last] = count, report.Counts[starved]
				starved++
			}
		} else {
			delete(t.active, s)
		}
	}
	return report
}

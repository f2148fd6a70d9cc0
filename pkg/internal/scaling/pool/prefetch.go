package pool

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const (
	// maxOffers bounds the requests that each new warm pod makes of the gateways.
	maxOffers = 16

	// prefetchDelay postpones prefetching, so that the other warm pods do not compete with the call for
	// which a pod has just been claimed.
	prefetchDelay = 200 * time.Millisecond
)

// offer is a function's stored code, which the empty pods of its Environment should unpack ahead of a claim.
type offer struct {
	claim.Candidate
	environment, version string
	maxBytes             int64
}

// offerOf returns nil unless the version that takes the function's calls has stored code. Code that is still being
// proved is left out: it may never serve, and pods that prefetched it would compete with the proof.
func offerOf(spec *Spec, usedAt time.Time) *offer {
	p := plan.Make(spec.Facts)
	serve := p.Serve
	if serve == nil || serve == p.Prove || !serve.IsStored() {
		return nil
	}
	return &offer{
		Candidate:   serve.Candidate(usedAt),
		environment: index.Key(spec.Track.Function.Namespace, serve.Environment.UID),
		version:     serve.Digest,
		maxBytes:    spec.PrefetchBytes,
	}
}

// setOfferLocked records a function's offer, which may be nil. For a new or changed offer, it schedules a check
// of each of the Environment's empty pods, and the check sends them the new list.
func (p *Pool) setOfferLocked(s *Set, next *offer) {
	old := s.offer
	if old == next || old != nil && next != nil && old.version == next.version && old.UsedAt.Equal(next.UsedAt) && old.maxBytes == next.maxBytes {
		return
	}
	s.offer = next
	if old != nil {
		delete(p.offers[old.environment], s.id)
		if len(p.offers[old.environment]) == 0 {
			delete(p.offers, old.environment)
		}
	}
	if next == nil {
		return
	}
	if p.offers[next.environment] == nil {
		p.offers[next.environment] = map[string]*offer{}
	}
	p.offers[next.environment][s.id] = next
	if idle := p.idle[next.environment]; idle != nil {
		for _, w := range idle.pods {
			p.Check(index.KeyOf(w.pod), prefetchDelay)
		}
	}
}

// noteUse records that a function has just been used. The next call of Pool.Set then moves the function to the front of its
// Environment's offers.
func (p *Pool) noteUse(s *Set) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.usedAt = p.Clock.Now()
}

// prefetch tells an empty pod's agent which code to unpack ahead of a claim. Prefetching only saves time, so an error is
// just logged and the pod can still be claimed.
func (p *Pool) prefetch(ctx context.Context, w *warmPod) {
	p.mu.Lock()
	recent := slices.Collect(maps.Values(p.offers[environmentKey(w.pod)]))
	// A pod that has prefetched code is sent the list even if it is empty, so that the pod discards that code.
	w.prefetches = w.prefetches || len(recent) > 0
	prefetches := w.prefetches
	p.mu.Unlock()
	if !prefetches {
		return
	}
	slices.SortFunc(recent, func(a, b *offer) int { return b.UsedAt.Compare(a.UsedAt) })
	request := &claim.Prefetch{}
	for _, c := range recent[:min(len(recent), maxOffers)] {
		request.MaxBytes, request.Candidates = c.maxBytes, append(request.Candidates, c.Candidate)
	}
	if err := w.agent.Prefetch(ctx, request); err != nil {
		p.Logger.Debugw("A warm pod was not told which code to prefetch", "pod", index.KeyOf(w.pod).String(), zap.Error(err))
	}
}

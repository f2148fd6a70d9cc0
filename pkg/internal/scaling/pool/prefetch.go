package pool

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const (
	// maxCandidates bounds the requests that each new warm pod makes of the gateways.
	maxCandidates = 16

	// prefetchDelay keeps the work of other warm pods away from the call that a pod has just been claimed for.
	prefetchDelay = 200 * time.Millisecond
)

// candidate is a function whose stored code the empty pods of its Environment should unpack ahead of a claim.
type candidate struct {
	claim.Candidate
	shelf, version string
	maxBytes       int64
}

// candidateOf returns nil unless the version that takes the function's calls has stored code. Code that is still
// being proved is left out, since other pods would compete with the proof for code that may never serve.
func candidateOf(spec *Spec, usedAt time.Time) *candidate {
	p := plan.Make(spec.Facts)
	serve := p.Serve
	if serve == nil || serve == p.Prove || !serve.IsStored() {
		return nil
	}
	return &candidate{
		Candidate: serve.Candidate(usedAt),
		shelf:     index.Key(spec.Function.Namespace, serve.Environment.UID),
		version:   serve.Digest,
		maxBytes:  spec.PrefetchBytes,
	}
}

// setCandidateLocked records a function's candidate, which may be nil, and has the empty pods told of a change.
func (p *Pool) setCandidateLocked(s *Set, next *candidate) {
	old := s.candidate
	if old == next || old != nil && next != nil && old.version == next.version && old.UsedAt.Equal(next.UsedAt) && old.maxBytes == next.maxBytes {
		return
	}
	s.candidate = next
	if old != nil {
		delete(p.candidates[old.shelf], s.uid)
		if len(p.candidates[old.shelf]) == 0 {
			delete(p.candidates, old.shelf)
		}
	}
	if next == nil {
		return
	}
	if p.candidates[next.shelf] == nil {
		p.candidates[next.shelf] = map[types.UID]*candidate{}
	}
	p.candidates[next.shelf][s.uid] = next
	if shelf := p.shelves[next.shelf]; shelf != nil {
		for _, w := range shelf.empty {
			p.Check(index.KeyOf(w.pod), prefetchDelay)
		}
	}
}

// noteUse moves a function to the front of its Environment's candidates, when its next spec arrives.
func (p *Pool) noteUse(s *Set) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.usedAt = p.Clock.Now()
}

// prefetch only saves time, so a pod is offered whatever comes of it.
func (p *Pool) prefetch(ctx context.Context, w *warmPod) {
	p.mu.Lock()
	recent := slices.Collect(maps.Values(p.candidates[shelfKey(w.pod)]))
	// A pod that has prefetched code is sent even an empty list, so that it lets go of that code.
	w.prefetches = w.prefetches || len(recent) > 0
	prefetches := w.prefetches
	p.mu.Unlock()
	if !prefetches {
		return
	}
	slices.SortFunc(recent, func(a, b *candidate) int { return b.UsedAt.Compare(a.UsedAt) })
	request := &claim.Prefetch{}
	for _, c := range recent[:min(len(recent), maxCandidates)] {
		request.MaxBytes, request.Candidates = c.maxBytes, append(request.Candidates, c.Candidate)
	}
	if err := w.agent.Prefetch(ctx, request); err != nil {
		p.Logger.Debugw("A warm pod was not told which code to prefetch", "pod", index.KeyOf(w.pod).String(), zap.Error(err))
	}
}

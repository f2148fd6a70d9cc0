package pool

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/internal/function/executor"
)

// Grow starts pods for requests that are waiting.
func (s *Set) Grow(pods int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.census()
	s.start(c, c.Serve, int(pods), false)

	// It leaves half the pool, as a rollout does, since the code may simply be broken.
	digest := digestOf(c.Serve)
	if at, ok := s.retryAt[digest]; ok && s.isBackingOff(digest) && len(c.members) == 0 && !s.pool.Clock.Now().Before(at) {
		s.retriedAt = s.pool.Clock.Now()
		s.claim(c, c.Serve, 0, true)
	}
}

// Resize starts pods, and picks those that Flush will delete. An old pod goes only when a new one serves
// in its place, or when it is not needed at all.
func (s *Set) Resize(pods int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.census()
	want := int(pods)
	proof := int(c.ProofPods)
	if c.Prove == c.Serve {
		want = max(want, proof)
	}

	// With nobody waiting, code that crashes soon after it loads would only drain the pool.
	if !s.isBackingOff(crashes) {
		s.start(c, c.Serve, want, s.backoff.Get(digestOf(c.Serve)) > 0)
	}
	if c.Prove != c.Serve {
		s.start(c, c.Prove, proof, true)
	}
	s.retire(c.of(c.Serve), want)
	s.retire(slices.DeleteFunc(c.others(), s.abandon), int(pods)-countServing(c.of(c.Serve)))
}

// start tops a version up to the given number of pods. One that has failed to load gets one try at a time.
// Nobody waits for a proof that has a fallback, or for a retry that no request asked for.
func (s *Set) start(c *census, v *executor.Runnable, pods int, nobodyWaits bool) {
	if v == nil || s.isBackingOff(v.Digest) {
		return
	}
	have := len(c.of(v))
	if s.backoff.Get(v.Digest) > 0 {
		pods = min(pods, countServing(c.of(v))+1)
	}
	// So many of the pods only replace ones that serve.
	unhurried := countServing(c.others()) + countServing(c.of(v))
	if nobodyWaits {
		unhurried = pods
	}
	for n, m := range c.of(v) {
		if m.pod == nil && m.claim.unhurried && n >= unhurried {
			s.abandon(m)
			s.claim(c, v, n, false)
		}
	}
	for n := have; n < pods; n++ {
		s.claim(c, v, n, n < unhurried)
	}
}

// retire keeps the first members: those that serve, and of those the oldest, which hold the longest streams.
func (s *Set) retire(members []member, keep int) {
	for _, m := range members[min(max(keep, 0), len(members)):] {
		if m.serving {
			delete(s.claims, m.claim)
			s.retired[m.pod.UID] = m.pod
		} else if m.pod == nil {
			s.abandon(m)
		}
	}
}

// abandon gives up on a member that does not serve yet, and reports whether it was one.
func (s *Set) abandon(m member) bool {
	if m.serving {
		return false
	}
	if m.pod == nil {
		m.claim.stopWaiting()
	} else if pod := s.pool.current(m.pod); pod != nil && metav1.IsControlledBy(pod, s.spec.Function) {
		// Until then another replica's claim may win the pod. If this one does, a later pass retires it.
		s.retired[pod.UID] = pod
	}
	delete(s.claims, m.claim)
	return true
}

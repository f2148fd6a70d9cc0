package pool

import (
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/kube/labels"
)

// Grow starts pods for requests that are waiting, until the serving version has the given number in all.
func (s *Set) Grow(pods int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inv := s.inventory()
	s.start(inv, inv.Serve, int(pods), false)

	// Callers have no pod and the version is in its back-off, so retry early for them. The code may simply be broken, so the
	// retry is a background claim, which leaves warm pods for other functions as a rollout does.
	digest := digestOf(inv.Serve)
	if at, ok := s.retryAt[digest]; ok && s.isBackingOff(digest) && len(inv.instances) == 0 && !s.pool.Clock.Now().Before(at) {
		s.retriedAt = s.pool.Clock.Now()
		s.claim(inv, inv.Serve, 0, true)
	}
}

// Resize starts pods, and picks the pods that Flush will delete. A pod of an old version is retired only when a new pod
// serves in its place, or when it is not needed at all.
func (s *Set) Resize(pods int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inv := s.inventory()
	want := int(pods)
	proof := int(inv.ProofPods)
	if inv.Prove == inv.Serve {
		want = max(want, proof)
	}

	// Start no pod of the serving version during the back-off after a crash, because code that crashes soon after it loads
	// would drain the pool. Grow still starts pods for callers that are waiting.
	if !s.isBackingOff(crashBackoffKey) {
		isRetry := s.backoff.Get(digestOf(inv.Serve)) > 0
		s.start(inv, inv.Serve, want, isRetry)
	}
	if inv.Prove != inv.Serve {
		s.start(inv, inv.Prove, proof, true)
	}
	s.retire(inv.of(inv.Serve), want)

	// Of the old versions, give up on pods that do not serve yet, and keep as many of the rest as the new version still lacks.
	var oldServing []instance
	for _, inst := range inv.others() {
		if inst.serving {
			oldServing = append(oldServing, inst)
		} else {
			s.abandon(inst)
		}
	}
	s.retire(oldServing, int(pods)-countServing(inv.of(inv.Serve)))
}

// start makes claims until a version has the given number of pods. A version that has failed to load gets only one attempt
// at a time. nobodyWaits makes them all background claims. It is set for a proof while a fallback takes the calls, and for a
// retry that no request asked for.
func (s *Set) start(inv *inventory, v *executor.Runnable, pods int, nobodyWaits bool) {
	if v == nil || s.isBackingOff(v.Digest) {
		return
	}
	have := len(inv.of(v))
	if s.backoff.Get(v.Digest) > 0 {
		pods = min(pods, countServing(inv.of(v))+1)
	}
	// Number the version's pods from 0, with those that serve first. The pods that follow these, one for each old pod that
	// serves, only replace old pods, so no caller waits for them. Any pod from firstUrgent on adds capacity.
	firstUrgent := countServing(inv.others()) + countServing(inv.of(v))
	if nobodyWaits {
		firstUrgent = pods
	}
	// Callers may have come to depend on a background claim that is still waiting. It is then made again at normal priority.
	for n, inst := range inv.of(v) {
		if inst.pod == nil && inst.claim.background && n >= firstUrgent {
			s.abandon(inst)
			s.claim(inv, v, n, false)
		}
	}
	for n := have; n < pods; n++ {
		s.claim(inv, v, n, n < firstUrgent)
	}
}

// retire keeps the first keep instances. Of the rest, it retires those that serve and abandons the claims that have no pod
// yet. The inventory's order means that the oldest serving pods are kept, and they hold the longest-running streams.
func (s *Set) retire(instances []instance, keep int) {
	for _, inst := range instances[min(max(keep, 0), len(instances)):] {
		if inst.serving {
			delete(s.claims, inst.claim)
			s.retired[inst.pod.UID] = inst.pod
		} else if inst.pod == nil {
			s.abandon(inst)
		}
	}
}

// abandon gives up on an instance that does not serve yet.
func (s *Set) abandon(inst instance) {
	if inst.pod == nil {
		inst.claim.stopWaiting()
	} else if pod := s.pool.current(inst.pod); pod != nil && pod.Labels[labels.FunctionUIDKey] == s.id {
		// Retire the pod only once the track has it. Until then, another replica's claim may still win the pod. If this
		// replica's claim wins, a later pass retires the pod.
		s.retired[pod.UID] = pod
	}
	delete(s.claims, inst.claim)
}

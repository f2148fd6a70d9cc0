package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// Rollouts make way for a pool that does not fill, as under steady cold starts or a quota: for briefStall they
// leave it all that they would like to, and for maxStall what they must.
const (
	briefStall = 3 * time.Second
	maxStall   = 20 * time.Second
)

// shelf is one Environment's empty pods, and the claims that wait for one.
type shelf struct {
	empty   []*warmPod
	waiting []*waiter

	// sparedAt is when a pod last went to a claim that leaves some.
	sparedAt time.Time
}

// need describes the pod that a claim can use.
type need struct {
	namespace   string
	environment types.UID
	template    string
	gracePeriod int64

	// rank is the number of pods that the function has before this one. The lowest goes first, so one
	// function's burst does not keep another from its first pod.
	rank int

	// leave is the number of empty pods that must remain for others, and preferToLeave the number that should.
	leave, preferToLeave int
}

type waiter struct {
	need
	since   time.Time
	granted chan *warmPod
}

// reserve returns how many empty pods to leave, when no rollout has had one for a while.
func (n *need) reserve(stalled time.Duration) int {
	switch {
	case stalled > maxStall:
		return 0
	case stalled > briefStall:
		return n.leave
	default:
		return max(n.leave, n.preferToLeave)
	}
}

func (n *need) fits(pod *corev1.Pod) bool {
	return pod.Labels[labels.TemplateKey] == n.template && ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0) >= n.gracePeriod
}

func shelfKey(pod *corev1.Pod) string {
	if owner := labels.Controller(pod, &v1.Environment{}); owner != nil {
		return index.Key(pod.Namespace, owner.UID)
	}
	return ""
}

// borrow waits for an empty pod, which must be given back. It returns nil if ctx ends first.
func (p *Pool) borrow(ctx context.Context, n need) *warmPod {
	key, w := index.Key(n.namespace, n.environment), &waiter{need: n, since: p.Clock.Now(), granted: make(chan *warmPod, 1)}
	p.mu.Lock()
	p.rearrange(key, func(s *shelf) {
		s.waiting = append(s.waiting, w)
		slices.SortStableFunc(s.waiting, func(a, b *waiter) int { return cmp.Compare(a.rank, b.rank) })
	})
	p.mu.Unlock()

	select {
	case pod := <-w.granted:
		return pod
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rearrange(key, func(s *shelf) { s.waiting = without(s.waiting, w) })
	select {
	case pod := <-w.granted:
		return pod
	default:
		return nil
	}
}

// giveBack leaves it to the next check to find out what became of a borrowed pod.
func (p *Pool) giveBack(w *warmPod) {
	p.mu.Lock()
	w.lent, w.returnedAt = false, p.Clock.Now()
	p.mu.Unlock()
	p.Check(index.KeyOf(w.pod), 0)
}

// offer puts an empty pod on its shelf, and says when to check it again. One whose claim has just failed
// rests first, or the claim would be sent to it in a loop.
func (p *Pool) offer(w *warmPod) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Clock.Since(w.returnedAt) < unreachableInterval {
		return unreachableInterval
	}
	p.rearrange(shelfKey(w.pod), func(s *shelf) {
		if !w.lent && !slices.Contains(s.empty, w) {
			s.empty = append(s.empty, w)
		}
	})
	return checkInterval
}

func (p *Pool) withdraw(w *warmPod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.withdrawLocked(w)
}

func (p *Pool) withdrawLocked(w *warmPod) {
	p.rearrange(shelfKey(w.pod), func(s *shelf) { s.empty = without(s.empty, w) })
}

// rearrange changes a shelf, and then lends out all that it can.
func (p *Pool) rearrange(key string, change func(*shelf)) {
	s := cmp.Or(p.shelves[key], &shelf{})
	change(s)
	// The cache may know more than the last check did.
	ready := slices.DeleteFunc(slices.Clone(s.empty), func(candidate *warmPod) bool {
		pod := p.current(candidate.pod)
		return pod == nil || labels.Role(pod) != labels.RoleWarm || !podstatus.IsReady(pod)
	})
	now := p.Clock.Now()
	s.waiting = slices.DeleteFunc(s.waiting, func(w *waiter) bool {
		leave := w.reserve(min(now.Sub(w.since), now.Sub(s.sparedAt)))
		if len(ready) <= leave {
			return false
		}
		usable := slices.DeleteFunc(slices.Clone(ready), func(candidate *warmPod) bool { return !w.fits(candidate.pod) })
		if len(usable) <= leave {
			return false
		}
		if w.leave > 0 {
			s.sparedAt = now
		}
		usable[0].lent = true
		w.granted <- usable[0]
		s.empty, ready = without(s.empty, usable[0]), without(ready, usable[0])
		return true
	})
	if p.shelves[key] = s; len(s.empty)+len(s.waiting) == 0 {
		delete(p.shelves, key)
	}
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}

package pool

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/child"
	"stoke.dev/stoke/pkg/internal/claim"
	"stoke.dev/stoke/pkg/internal/demand"
	"stoke.dev/stoke/pkg/internal/executor"
	"stoke.dev/stoke/pkg/internal/index"
	"stoke.dev/stoke/pkg/internal/marks"
	"stoke.dev/stoke/pkg/internal/pace"
	"stoke.dev/stoke/pkg/internal/podstatus"
	"stoke.dev/stoke/pkg/internal/scaler"
)

const (
	// Every attempt uses up a warm pod that another function may need, so bad code is tried ever more rarely.
	firstBackoff = 2 * time.Second
	maxBackoff   = 5 * time.Minute

	// crashes is the key of their back-off; the other keys are the digests of versions that failed to load.
	crashes = "crashes"
)

// Set is the pods of one function. It implements scaler.Target.
type Set struct {
	pool *Pool
	uid  types.UID
	ctx  context.Context // Claims outlive the pass that starts them.
	stop context.CancelFunc

	mu      sync.Mutex
	plan    *Plan
	claims  map[*pendingClaim]struct{}
	retired map[types.UID]*corev1.Pod
	backoff *flowcontrol.Backoff

	// lastCrash keeps a crashed pod from being counted on each pass.
	lastCrash time.Time
}

// Set returns the Set of the plan's Function, which follows that plan from now on.
func (p *Pool) Set(plan *Plan) *Set {
	key := index.KeyOf(plan.Function)
	p.mu.Lock()
	s := p.sets[key]
	if s == nil || s.uid != plan.Function.UID {
		p.releaseLocked(key)
		s = &Set{
			pool:    p,
			uid:     plan.Function.UID,
			plan:    plan,
			claims:  map[*pendingClaim]struct{}{},
			retired: map[types.UID]*corev1.Pod{},
			backoff: flowcontrol.NewBackOff(firstBackoff, maxBackoff),
		}
		s.backoff.Clock = p.Clock
		s.ctx, s.stop = context.WithCancel(context.Background())
		p.sets[key] = s
	}
	p.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan = plan
	return s
}

// Release ends the waiting claims of a Function that is gone, or that another replica leads now.
func (p *Pool) Release(function types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.releaseLocked(function)
}

// DeleteAll deletes the pods that a Function has claimed.
func (p *Pool) DeleteAll(ctx context.Context, fn *v1.Function) error {
	return child.Prune(ctx, p.Client.CoreV1().Pods(fn.Namespace), p.owned.Of(fn), func(*corev1.Pod) bool { return false })
}

func (p *Pool) releaseLocked(function types.NamespacedName) {
	if s := p.sets[function]; s != nil {
		s.stop()
		delete(p.sets, function)
	}
}

// Size counts, in a rollout, the old pods or the new ones, whichever are more.
func (s *Set) Size() scaler.Size {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.census()
	return scaler.Size{
		Pods:    int32(max(len(c.of(c.serve)), countServing(c.others()))),
		Serving: int32(countServing(c.members)),
		Proving: countServing(c.of(c.prove)) > 0,
	}
}

// Grow starts pods for requests that are waiting.
func (s *Set) Grow(pods int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.census()
	s.start(c, c.serve, int(pods), false)
}

// Resize starts pods, and picks those that Flush will delete. An old pod goes only when a new one serves
// in its place, or when it is not needed at all.
func (s *Set) Resize(pods int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.census()
	want := int(pods)
	proof := int(max(1, s.plan.Limits.InitialPods))
	if c.prove != nil && c.prove == c.serve {
		want = max(want, proof)
	}

	// With nobody waiting, code that crashes soon after it loads would only drain the pool.
	if !s.isBackingOff(crashes) {
		s.start(c, c.serve, want, s.backoff.Get(digestOf(c.serve)) > 0)
	}
	if c.prove != c.serve {
		s.start(c, c.prove, proof, true)
	}
	s.retire(c.of(c.serve), want)
	s.retire(slices.DeleteFunc(c.others(), s.abandon), int(pods)-countServing(c.of(c.serve)))
}

// start tops a version up to the given number of pods. One that has failed to load gets one try at a time.
// Nobody waits for a proof that has a fallback, or for a retry that no request asked for.
func (s *Set) start(c *census, v *executor.Workload, pods int, nobodyWaits bool) {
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
	} else if pod := s.pool.current(m.pod); pod != nil && metav1.IsControlledBy(pod, s.plan.Function) {
		// Until then another replica's claim may win the pod. If this one does, a later pass retires it.
		s.retired[pod.UID] = pod
	}
	delete(s.claims, m.claim)
	return true
}

func (s *Set) isBackingOff(key string) bool {
	return s.backoff.IsInBackOffSinceUpdate(key, s.pool.Clock.Now())
}

// Flush deletes the pods that are retired or broken, and says how soon it has more to do, or 0.
func (s *Set) Flush(ctx context.Context) (time.Duration, error) {
	pods, options, again := s.sweep()
	var errs []error
	for _, pod := range pods {
		errs = append(errs, child.Delete(ctx, s.pool.Client.CoreV1().Pods(pod.Namespace), pod, options))
	}
	return again, errors.Join(errs...)
}

func (s *Set) sweep() (doomed []*corev1.Pod, _ metav1.DeleteOptions, again time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn := s.plan.Function
	for _, pod := range s.pool.owned.Of(fn) {
		if pod.DeletionTimestamp != nil || s.retired[pod.UID] != nil || podstatus.IsReady(pod) && marks.Role(pod) != marks.RoleFailed {
			continue
		}
		if wait := s.reprieve(pod); wait > 0 {
			again = pace.Sooner(again, wait)
			continue
		}
		s.retired[pod.UID] = pod
	}
	for uid, pod := range s.retired {
		if s.pool.current(pod) == nil {
			delete(s.retired, uid)
		} else {
			doomed = append(doomed, pod)
		}
	}

	// No event tells of a change to a fallback's Environment, for whose old pods a claim may be waiting.
	for pending := range s.claims {
		if pending.pod == nil && pending.version.Digest == digestOf(s.plan.Proven) {
			again = pace.Sooner(again, firstBackoff)
		}
	}
	s.backoff.GC()
	for _, key := range []string{crashes, digestOf(s.plan.Latest), digestOf(s.plan.Proven)} {
		if s.isBackingOff(key) {
			again = pace.Sooner(again, s.backoff.Get(key))
		}
	}
	return doomed, metav1.DeleteOptions{GracePeriodSeconds: new(executor.GracePeriod(s.plan.Limits.Timeout.Duration))}, again
}

// Answer returns the pods that serve, or why none will.
func (s *Set) Answer() (answer demand.Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.census()
	for _, m := range c.members {
		if m.serving {
			address := net.JoinHostPort(m.pod.Status.PodIP, strconv.Itoa(claim.FunctionPort))
			answer.Pods = append(answer.Pods, demand.Pod{UID: m.pod.UID, Address: address})
		}
	}
	switch {
	case len(answer.Pods) > 0:
	case c.serve == nil:
		answer.Refusal = s.plan.Obstacle
	case s.isBackingOff(c.serve.Digest):
		answer.Refusal = v1.ReasonLoadFailed
	}
	return answer
}

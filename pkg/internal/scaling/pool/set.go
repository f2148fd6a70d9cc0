package pool

import (
	"context"
	"net"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/scaling/autoscaler"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

const (
	// Every attempt uses up a warm pod that another function may need, so bad code is tried ever more rarely.
	firstBackoff = 2 * time.Second
	maxBackoff   = 5 * time.Minute

	// These bound the wait after a failure while callers have no pod, since its cause may have passed.
	minCallerRetry = 5 * time.Second
	maxCallerRetry = maxBackoff / 10

	// retryPatience is how long callers wait for the outcome of such a retry, before they are refused again.
	retryPatience = time.Second

	// crashes is the key of their back-off; the other keys are the digests of versions that failed to load.
	crashes = "crashes"
)

// CallerRetryInterval returns how soon a failure is tried again for callers, given the back-off that would hold with
// none. A download's server is likely to come back, whereas code that does not load may simply be broken.
func CallerRetryInterval(isOfDownload bool, backoff time.Duration) time.Duration {
	if isOfDownload {
		return minCallerRetry
	}
	return min(max(backoff/10, minCallerRetry), maxCallerRetry)
}

// Set is the pods of one function. It implements autoscaler.PodSet.
type Set struct {
	pool *Pool
	uid  types.UID
	ctx  context.Context // Claims outlive the pass that starts them.
	stop context.CancelFunc

	// The Pool's lock guards these two. usedAt is when a pod last loaded the function.
	candidate *candidate
	usedAt    time.Time

	mu      sync.Mutex
	spec    *Spec
	claims  map[*pendingClaim]struct{}
	retired map[types.UID]*corev1.Pod
	backoff *flowcontrol.Backoff

	// retryAt is when callers may have each version that failed tried again, and retriedAt when they last did.
	retryAt   map[string]time.Time
	retriedAt time.Time

	// lastCrash keeps a crashed pod from being counted on each pass.
	lastCrash time.Time
}

// Set returns the Set of the spec's Function, which follows that spec from now on.
func (p *Pool) Set(spec *Spec) *Set {
	key := index.KeyOf(spec.Function)
	p.mu.Lock()
	s := p.sets[key]
	if s == nil || s.uid != spec.Function.UID {
		p.releaseLocked(key)
		s = &Set{
			pool:    p,
			uid:     spec.Function.UID,
			spec:    spec,
			usedAt:  spec.Function.CreationTimestamp.Time,
			claims:  map[*pendingClaim]struct{}{},
			retired: map[types.UID]*corev1.Pod{},
			retryAt: map[string]time.Time{},
			backoff: flowcontrol.NewBackOff(firstBackoff, maxBackoff),
		}
		s.backoff.Clock = p.Clock
		s.ctx, s.stop = context.WithCancel(context.Background())
		p.sets[key] = s
	}
	p.setCandidateLocked(s, candidateOf(spec, s.usedAt))
	p.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.spec = spec
	return s
}

// Release ends the waiting claims of a Function that is gone, or that another replica leads now.
func (p *Pool) Release(function types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.releaseLocked(function)
}

func (p *Pool) releaseLocked(function types.NamespacedName) {
	if s := p.sets[function]; s != nil {
		s.stop()
		p.setCandidateLocked(s, nil)
		delete(p.sets, function)
	}
}

// Size counts, in a rollout, the old pods or the new ones, whichever are more.
func (s *Set) Size() autoscaler.Size {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.census()
	return autoscaler.Size{
		Pods:    int32(max(len(c.of(c.Serve)), countServing(c.others()))),
		Serving: int32(countServing(c.members)),
		Proving: countServing(c.of(c.Prove)) > 0,
	}
}

func (s *Set) isBackingOff(key string) bool {
	return s.backoff.IsInBackOffSinceUpdate(key, s.pool.Clock.Now())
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
	case c.Serve == nil:
		answer.Refusal = s.spec.Obstacle
	case s.isBackingOff(c.Serve.Digest) && (len(c.members) == 0 || s.pool.Clock.Since(s.retriedAt) > retryPatience):
		answer.Refusal = v1.ReasonLoadFailed
	}
	return answer
}

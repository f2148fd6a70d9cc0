package pool

import (
	"context"
	"errors"
	"fmt"
	"net"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/reconciler"

	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const (
	// maxErrors is how many pods a claim may lose before it counts as the version's own failure.
	maxErrors = 3

	// maxSilences is the same for pods that do not answer. A lost node is the likelier cause, but the claim may be too heavy.
	maxSilences = 10
)

// unhurriedRank puts a claim behind all for which a caller may be waiting.
const unhurriedRank = 1 << 20

// pendingClaim is a claim that the cache does not show yet.
type pendingClaim struct {
	version     *executor.Runnable
	stopWaiting context.CancelFunc
	rank        int
	unhurried   bool

	pod              *corev1.Pod
	loaded           bool
	errors, silences int
}

// claim starts to get the Set a pod of v, which has nth already. The Set must be locked.
func (s *Set) claim(c *census, v *executor.Runnable, nth int, unhurried bool) {
	rank := countServing(c.others()) + nth
	ctx, cancel := context.WithCancel(s.ctx)
	pending, spec := &pendingClaim{version: v, stopWaiting: cancel, rank: rank, unhurried: unhurried}, s.spec
	s.claims[pending] = struct{}{}
	n := need{
		namespace:   spec.Function.Namespace,
		environment: v.Environment.UID,
		template:    v.Template,
		rank:        rank,
	}
	// The pool follows the latest spec, so a fallback takes what there is.
	if v == spec.Latest {
		n.gracePeriod = executor.MinGracePeriod(spec.Limits.Timeout.Duration)
	}
	if unhurried {
		// Half the pool, or a rollout of many functions would leave no pod for a cold start.
		size := int(v.Environment.Status.PoolSize)
		n.leave = size / 2
		n.rank += unhurriedRank
		// A refresh may be one of hundreds, and someone is watching new code.
		if v.Revision == spec.Function.Status.ProvenRevision {
			n.rank += unhurriedRank
			// Each that begins makes the nodes start one pod and stop another, which slows all else on them.
			if nth == 0 {
				n.preferToLeave = size * 3 / 4
			}
		}
	}
	go func() {
		defer cancel()
		for done := false; !done; {
			w := s.pool.borrow(ctx, n)
			if w == nil {
				return
			}
			done = s.load(ctx, spec, pending, w)
			s.pool.giveBack(w)
		}
	}()
}

// load reports false if the claim should try another pod.
func (s *Set) load(ctx context.Context, spec *Spec, pending *pendingClaim, w *warmPod) bool {
	if !s.update(pending, func() { pending.pod = w.pod }) || ctx.Err() != nil {
		return true
	}
	s.pool.Check(index.KeyOf(w.pod), loadingInterval)
	request := pending.version.Request(w.pod, spec.Limits)
	state, err := w.agent.Claim(context.WithoutCancel(ctx), request)
	if err != nil {
		if !errors.Is(err, claim.ErrTaken) {
			s.pool.Logger.Warnw("A claim failed", "function", index.KeyOf(spec.Function).String(), "pod", w.pod.Name, zap.Error(err))
			if isUnreachable(err) {
				pending.silences++
			} else {
				pending.errors++
			}
		}
		if pending.errors < maxErrors && pending.silences < maxSilences {
			return !s.update(pending, func() { pending.pod = nil })
		}
		s.pool.recordLostClaim(ctx, w.pod, request, err)
	}

	s.update(pending, func() {
		digest := pending.version.Digest
		if pending.loaded = err == nil && state.Failure == nil; pending.loaded {
			s.backoff.Reset(digest)
			delete(s.retryAt, digest)
			return
		}
		delete(s.claims, pending)
		// Pods that were started together fail together, which is one failure.
		if !s.isBackingOff(digest) {
			s.backoff.Next(digest, s.pool.Clock.Now())
		}
		// A claim that kills agents costs several pods each time, so callers do not hasten its retry.
		if delete(s.retryAt, digest); err == nil {
			s.retryAt[digest] = s.pool.Clock.Now().Add(CallerRetryInterval(state.Failure.Cause == claim.CauseDownload, s.backoff.Get(digest)))
		}
	})
	s.pool.noteUse(s)
	s.pool.OnClaim(index.KeyOf(spec.Function))
	return true
}

// recordLostClaim gives the Function the last pod that a claim has lost, as one that failed. No agent is left to say
// why, and the Function would stay Ready while its calls are refused.
func (p *Pool) recordLostClaim(ctx context.Context, lost *corev1.Pod, request *claim.Request, cause error) {
	pod := p.current(lost)
	if pod == nil {
		return
	}
	if owner := pod.Labels[labels.FunctionUIDKey]; owner != "" && owner != request.Holder.FunctionUID {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reconciler.DefaultTimeout)
	defer cancel()
	failure := &claim.Failure{Cause: claim.CauseClaim, Message: describeLostClaim(pod, request, cause), Time: p.Clock.Now()}
	if err := p.handOver(ctx, pod, claim.State{Holder: &request.Holder, Failure: failure}); err != nil {
		p.Logger.Warnw("Recording a claim's failure", "pod", index.KeyOf(pod).String(), zap.Error(err))
	}
}

func describeLostClaim(pod *corev1.Pod, request *claim.Request, cause error) string {
	if isUnreachable(cause) {
		return fmt.Sprintf("the agents of %d warm pods did not answer their claims; check the pods' nodes", maxSilences)
	}
	limit := "unlimited"
	for _, container := range pod.Spec.Containers {
		if memory := container.Resources.Limits.Memory(); container.Name == podstatus.AgentContainerName && !memory.IsZero() {
			limit = memory.String()
		}
	}
	return fmt.Sprintf("the agents of %d warm pods ended while they took the function's code and %.1f MiB of variables and files, probably for want of memory; "+
		"raise agent-memory-limit in config-defaults, which is %s", maxErrors, float64(request.Bytes())/(1<<20), limit)
}

// isUnreachable tells a lost node, whose pods stay Ready for a while, from an agent that the claim may have killed.
func isUnreachable(err error) bool {
	var op *net.OpError
	var network net.Error
	return errors.As(err, &op) && op.Op == "dial" || errors.As(err, &network) && network.Timeout()
}

// update changes a claim and reports true, unless the Set has given up on it.
func (s *Set) update(pending *pendingClaim, change func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, wanted := s.claims[pending]
	if wanted {
		change()
	}
	return wanted
}

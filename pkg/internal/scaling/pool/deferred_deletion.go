package pool

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const (
	// recoveryTime is how long a pod that is unready for no known reason is kept. There are two reasons to wait. The pod's
	// load may have failed, and its agent may not have been asked why yet. And before Kubernetes 1.35, a kubelet that
	// restarts marks its pods as unready until it has probed them.
	recoveryTime = 10 * time.Second

	// failureRecordTime is the longest that a failed pod is kept so that the Function's status can record the failure.
	failureRecordTime = 10 * time.Second
)

// deferredDeletion returns how much longer the deletion of a broken pod must be put off. In the meantime the pod gets no
// calls, and another pod replaces it.
func (s *Set) deferredDeletion(pod *corev1.Pod) (wait time.Duration) {
	clock, recorded := s.pool.Clock, s.spec.Status.LastFailure
	switch failure := podstatus.FailureOf(pod); {
	case failure == nil && !podstatus.IsLost(pod):
		wait = recoveryTime - clock.Since(podstatus.LastTransition(pod))
	case failure != nil && (recorded == nil || recorded.Pod != pod.Name):
		wait = failureRecordTime - clock.Since(failure.Time.Time)
	}
	// The pod's agent has died, so nothing would hold the preStop hook. Deleting the pod now would cut
	// off its calls in flight.
	if at, ok := podstatus.OrphanedAt(pod); ok && !hangs(pod) {
		wait = max(wait, claim.Linger-clock.Since(at))
	}
	return wait
}

func hangs(pod *corev1.Pod) bool { return podstatus.Reported(pod, v1.ReasonUnresponsive) != nil }

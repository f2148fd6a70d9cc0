package pool

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const (
	// recoveryTime is how long a pod may be unready for no known reason. Its agent may have yet to be asked why
	// a load failed, and before Kubernetes 1.35 a kubelet that restarts marks its pods so until it has probed them.
	recoveryTime = 10 * time.Second

	// evidenceTime is how long a failed pod waits for the Function's status to record it.
	evidenceTime = 10 * time.Second
)

// reprieve returns how much longer a pod that does not work must stay. It gets no calls meanwhile, and is replaced.
func (s *Set) reprieve(pod *corev1.Pod) (wait time.Duration) {
	clock, recorded := s.pool.Clock, s.spec.Function.Status.LastFailure
	switch failure := podstatus.FailureOf(pod); {
	case failure == nil && !podstatus.IsLost(pod):
		wait = recoveryTime - clock.Since(podstatus.LastTransition(pod))
	case failure != nil && (recorded == nil || recorded.Pod != pod.Name):
		wait = evidenceTime - clock.Since(failure.Time.Time)
	}
	// With no agent to hold the preStop hook, a deletion would cut the calls in flight.
	if at, ok := podstatus.OrphanedAt(pod); ok && !hangs(pod) {
		wait = max(wait, claim.Linger-clock.Since(at))
	}
	return wait
}

func hangs(pod *corev1.Pod) bool { return podstatus.Reported(pod, v1.ReasonUnresponsive) != nil }

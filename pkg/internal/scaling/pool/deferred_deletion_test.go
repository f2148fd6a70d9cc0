package pool

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func orphaned(pod *corev1.Pod) {
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "agent", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, FinishedAt: metav1.Now()}}},
		{Name: "function", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
}

func TestBrokenPodStaysWhileItMayBeOfUse(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*corev1.Pod)
		stay   time.Duration
	}{
		"its agent has died":        {orphaned, claim.Linger},
		"its kubelet has restarted": {unready, recoveryTime},
		"its loader has followed its agent": {change: func(pod *corev1.Pod) {
			orphaned(pod)
			pod.Status.ContainerStatuses[1].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
		}},
		"its node is lost": {change: func(pod *corev1.Pod) {
			unready(pod)
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 2, func(t *testing.T, c *cluster, r *replica) {
				p := spec("fn", "a")
				p.Track.Function.Status.LastFailure = &v1.Failure{Pod: "pod-1"}
				s := r.follow(p)
				c.resize(s, 1)
				c.advance(time.Hour)
				c.edit("pod-1", test.change)
				c.settle()
				s.Grow(1)
				c.settle()
				testutil.Check(t, "The pod that answers", "pod-2-uid", s.Answer().Pods[0].UID)
				if test.stay > 0 {
					c.advance(test.stay - time.Second)
					testutil.Check(t, "The next pass", time.Second, c.resize(s, 1))
					c.expect("just before the end", tally{"fn a serving": 2})
					c.advance(time.Second)
				}
				c.resize(s, 1)
				c.expect("in the end", tally{"fn a serving": 1})
			})
		})
	}
}

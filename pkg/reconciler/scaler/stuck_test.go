package scaler

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func crashLooping(since time.Duration) rt.Edit {
	return rt.On(func(pod *corev1.Pod) {
		end := &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(rt.Now.Add(-since))}
		pod.Status = corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{
			Name: "install", RestartCount: 5, LastTerminationState: corev1.ContainerState{Terminated: end},
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		}}}
	})
}

func TestStuckPodsOfADeployment(t *testing.T) {
	hung := contained.Serving("hung", rt.On(func(pod *corev1.Pod) {
		report := fmt.Sprintf(`{"cause": "hang", "message": "why", "time": %q}`, rt.Now.Format(time.RFC3339))
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "agent", LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: report}},
		}}
	}))
	record := contained.Failure("hung", v1.ReasonUnresponsive, "why")
	record.Unresolved = false
	world := func(fn *v1.Function, pods ...rt.Object) rt.Objects {
		objects := rt.Objects{fn, contained.Stored, rt.ServiceOf(fn), contained.Deployment(1, 0), gateway}
		for _, pod := range pods {
			objects = append(objects, pod)
		}
		return objects
	}
	waiting := contained.Serving("a", crashLooping(30*time.Second))

	// Each pass asks for another, to see whether the pod is still needed.
	rtesting.TableTest{{
		Name:    "a pod that hangs stays until the status shows why",
		Objects: world(contained.Function, hung),
		WantErr: true,
	}, {
		Name:        "and then goes, though its agent has been restarted",
		Objects:     world(rt.With(contained.Function, rt.Recorded(record)), hung, contained.Serving("well")),
		WantDeletes: rt.Deletes(hung),
		WantErr:     true,
	}, {
		Name:    "a pod that nobody calls sits out the kubelet's back-off",
		Objects: world(contained.Function, waiting),
		WantErr: true,
	}}.Test(t, factory(0))

	rtesting.TableTest{{
		Name:        "callers have one such pod replaced",
		Objects:     world(contained.Function, waiting, contained.Serving("b", crashLooping(time.Minute))),
		WantDeletes: rt.Deletes(waiting),
		WantErr:     true,
	}, {
		Name:    "but not just after a failure",
		Objects: world(contained.Function, waiting, contained.Serving("b", crashLooping(time.Second))),
		WantErr: true,
	}, {
		Name:    "nor while another pod runs",
		Objects: world(contained.Function, waiting, contained.Serving("b")),
		WantErr: true,
	}}.Test(t, factory(1))
}

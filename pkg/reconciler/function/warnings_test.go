package function

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func agentEnded(cause string) rt.Edit {
	return rt.On(func(pod *corev1.Pod) {
		report := fmt.Sprintf(`{"cause": %q, "message": "why", "time": %q}`, cause, rt.Now.Format(time.RFC3339))
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "agent", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Message: report}},
		}}
	})
}

func TestWarningsAboutPodsThatHadLoaded(t *testing.T) {
	hung, hang := pooled.Serving("a", agentEnded("hang")), pooled.Failure("a", v1.ReasonUnresponsive, "why")
	hang.Unresolved = false
	went := func(pod *corev1.Pod) map[string]any {
		return rt.Before(func(w *rt.World) { w.Cache(pod); w.Uncache(pod) })
	}
	rtesting.TableTest{{
		Name:              "a hang is recorded, and says nothing against the version",
		Objects:           world(pooled, nil, hung),
		WantStatusUpdates: rt.Updates(fn(pooled, rt.Recorded(hang))),
		WantEvents:        []string{"Warning Unresponsive Pod a: why"},
	}, {
		Name:    "once",
		Objects: world(pooled, was(rt.Recorded(hang)), hung),
	}}.Test(t, factory)

	// These need the informer's handler.
	rtesting.TableTest{{
		Name:          "a pod that went with background tasks",
		Objects:       world(pooled, nil),
		OtherTestData: went(pooled.Serving("a", rt.Terminating, agentEnded("cut"))),
		WantEvents:    []string{"Warning WorkCut Pod a: why"},
	}, {
		Name:          "one that went with none",
		Objects:       world(pooled, nil),
		OtherTestData: went(pooled.Serving("a", rt.Terminating)),
	}}.Test(t, rt.Factory(key, rt.Controller(NewController)))
}

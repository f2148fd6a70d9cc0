package podstatus

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
)

const (
	ready  = "podIP: a, conditions: [{type: Ready, status: 'True'}], "
	lost   = "podIP: a, containerStatuses: [{name: function, ready: true}], conditions: [{type: Ready, status: 'False'}, {type: ContainersReady, status: 'True'}]"
	report = `{"message": "SyntaxError", "log": "trace", "time": "2026-01-01T00:00:00Z"}`
)

// newPod takes the fields of a status, as in a YAML flow mapping.
func newPod(t *testing.T, status string, changes ...func(*corev1.Pod)) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	const meta = "metadata: {name: pod, labels: {stoke.dev/role: serving, stoke.dev/revision: r, stoke.dev/version: v}}"
	if err := yaml.UnmarshalStrict([]byte("{"+meta+", status: {"+status+"}}"), pod); err != nil {
		t.Fatal(err)
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func terminating(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }
func fromPool(pod *corev1.Pod)    { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }
func role(role string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels[labels.RoleKey] = role }
}

func exited(name, end string) string {
	return "{name: " + name + ", state: {terminated: {" + end + "}}}"
}
func waiting(state string) string {
	return "containerStatuses: [{name: function, image: app, state: {waiting: {" + state + "}}}]"
}

func TestIsServing(t *testing.T) {
	for name, pod := range map[string]*corev1.Pod{
		"ready":          newPod(t, ready),
		"starting":       newPod(t, "podIP: a, conditions: [{type: Ready, status: 'False'}, {type: Initialized, status: 'True'}]"),
		"terminating":    newPod(t, ready, terminating),
		"loading":        newPod(t, ready, role(labels.RoleLoading)),
		"a dead runtime": newPod(t, ready+"containerStatuses: ["+exited("function", "")+"]"),
	} {
		if got := IsServing(pod); got != (name == "ready") {
			t.Errorf("IsServing(%s) = %t", name, got)
		}
	}
}

func TestIsLost(t *testing.T) {
	const running = "containerStatuses: [{name: function, ready: true}], "
	for name, status := range map[string]string{
		"lost":                       lost,
		"new":                        "",
		"ready":                      running + "conditions: [{type: Ready, status: 'True'}, {type: ContainersReady, status: 'True'}]",
		"an injected sidecar starts": running + "conditions: [{type: Ready, status: 'False'}, {type: ContainersReady, status: 'False'}]",
		"a readiness gate is closed": running + "conditions: [{type: Ready, status: 'False', reason: ReadinessGatesNotReady}, {type: ContainersReady, status: 'True'}]",
	} {
		if got := IsLost(newPod(t, status)); got != (name == "lost") {
			t.Errorf("IsLost(%s) = %t", name, got)
		}
	}
}

func TestFailureOf(t *testing.T) {
	const crash = `Crashed: container "function" exited with code 1 (Error): last`
	died := exited("function", `exitCode: 1, reason: Error, message: "first\nlast\n"`)
	both := "containerStatuses: [" + exited("agent", "exitCode: 2") + ", " + died + "]"
	const disrupted = "conditions: [{type: DisruptionTarget, status: 'True', message: node shutdown}], "
	recorded := func(pod *corev1.Pod) { pod.Annotations = map[string]string{labels.FailureKey: report} }
	for name, test := range map[string]struct {
		pod        *corev1.Pod
		want       string
		unresolved bool
	}{
		"ready":                {pod: newPod(t, ready)},
		"starting":             {pod: newPod(t, "initContainerStatuses: ["+exited("install", "")+"], "+waiting("reason: PodInitializing"))},
		"terminating":          {pod: newPod(t, both, terminating)},
		"dead while loading":   {pod: newPod(t, both, role(labels.RoleLoading))},
		"about to be evicted":  {pod: newPod(t, disrupted)},
		"the agent's own exit": {pod: newPod(t, "containerStatuses: ["+exited("agent", "")+", {name: function}]")},

		"a crash":            {newPod(t, both), crash, true},
		"a crash after load": {newPod(t, both, fromPool), crash, false},
		"an eviction":        {newPod(t, "phase: Failed, message: no disk"), "Evicted: no disk", false},
		"a node's shutdown":  {newPod(t, disrupted+"phase: Succeeded, containerStatuses: ["+exited("function", "")+"]"), "Evicted: node shutdown", false},
		"a crash loop": {
			newPod(t, "containerStatuses: [{name: function, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: Completed}}}]"),
			`Crashed: container "function" exited with code 0 (Completed)`, true,
		},
		"a claim that failed": {newPod(t, ready, role(labels.RoleFailed), recorded), "LoadFailed: SyntaxError", true},
		"its record is gone":  {newPod(t, ready, role(labels.RoleFailed)), "LoadFailed: the pod's record of its failure has been edited", true},
		"the agent's report":  {newPod(t, "containerStatuses: ["+died+", "+exited("agent", "exitCode: 1, message: '"+report+"'")+"]"), "LoadFailed: SyntaxError", true},
		"no image":            {newPod(t, waiting("reason: ErrImagePull, message: not found")), `ImagePullFailed: image "app" cannot be pulled: not found`, true},
		"an image of root": {
			newPod(t, waiting("reason: CreateContainerConfigError, message: container has runAsNonRoot")),
			`CreateContainerConfigError: image "app" runs as root or as a named user; give it a numeric user with --user of stoke deploy, or spec.pod.runAsUser`, true,
		},
	} {
		type outcome struct {
			Text       string
			Unresolved bool
		}
		var got outcome
		if failure := FailureOf(test.pod); failure != nil {
			got = outcome{failure.Reason + ": " + Summary(failure), failure.Unresolved}
		}
		if diff := cmp.Diff(outcome{test.want, test.unresolved}, got); diff != "" {
			t.Errorf("%s (-want, +got):\n%s", name, diff)
		}
	}

	want := &v1.Failure{
		Reason: v1.ReasonLoadFailed, Message: "SyntaxError", Log: "trace", Time: metav1.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC),
		Pod: "pod", Revision: "r", Version: "v", Unresolved: true,
	}
	if diff := cmp.Diff(want, FailureOf(newPod(t, "", role(labels.RoleFailed), recorded))); diff != "" {
		t.Error("A whole failure (-want, +got):", diff)
	}
}

func TestOverdue(t *testing.T) {
	const stuck = "phase: Pending, conditions: [{type: PodScheduled, reason: Unschedulable, message: no room, lastTransitionTime: '2026-01-01T00:00:00Z'}]"
	deadline := time.Date(2026, 1, 1, 0, 1, 0, 0, time.UTC)
	if failure, left := Overdue(newPod(t, stuck), time.Minute, deadline.Add(-time.Second)); failure != nil || left != time.Second {
		t.Errorf("Before the deadline, Overdue() = %v, %s", failure, left)
	}
	if failure, _ := Overdue(newPod(t, stuck), time.Minute, deadline); failure == nil || !strings.HasSuffix(failure.Message, "after 1m0s: no room") {
		t.Error("At the deadline, Overdue() =", failure)
	}
	image := newPod(t, "phase: Running")
	image.Spec.Containers = []corev1.Container{{Name: "function", Env: []corev1.EnvVar{{Name: "PORT", Value: "8080"}}}}
	if failure, _ := Overdue(image, time.Minute, deadline); failure == nil || !strings.Contains(failure.Message, "on port 8080 (spec.port)") {
		t.Error("For an image that does not listen, Overdue() =", failure)
	}
	for _, pod := range []*corev1.Pod{newPod(t, ready), newPod(t, lost), newPod(t, stuck, terminating), newPod(t, stuck, fromPool)} {
		if failure, left := Overdue(pod, time.Minute, deadline); failure != nil || left != 0 {
			t.Errorf("For a pod that is not starting, Overdue() = %v, %s", failure, left)
		}
	}
}

package podstatus

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// FailureOf says why a function's pod does not serve, or returns nil if it may yet. The failure is
// Unresolved if it speaks against the pod's version, and not just against the pod.
func FailureOf(pod *corev1.Pod) *v1.Failure {
	// An agent that has been restarted makes its pod look healthy again.
	if hang := Reported(pod, v1.ReasonUnresponsive); hang != nil && pod.DeletionTimestamp == nil {
		hang.Unresolved = false
		return hang
	}
	switch role := labels.Role(pod); {
	case role == labels.RoleFailed:
		if failure := fromAgent(pod, pod.Annotations[labels.FailureKey]); failure != nil {
			return failure
		}
		return describe(pod, v1.ReasonLoadFailed, "the pod's record of its failure has been edited", LastTransition(pod))
	case role == labels.RoleLoading || pod.DeletionTimestamp != nil || IsReady(pod):
		return nil
	case pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		// A pool's pod had loaded before it was given this role.
		death := DeathOf(pod)
		if death != nil {
			death.Unresolved = false
		}
		return death
	default:
		return ObstacleOf(pod)
	}
}

// ObstacleOf says why a pod that is not ready will not become so unaided, or returns nil.
func ObstacleOf(pod *corev1.Pod) *v1.Failure {
	if death := DeathOf(pod); death != nil {
		return death
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting := ptr.Deref(container.State.Waiting, corev1.ContainerStateWaiting{}); waiting.Reason {
		case "", "ContainerCreating", "PodInitializing":
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName":
			return describe(pod, v1.ReasonImagePullFailed, fmt.Sprintf("image %q cannot be pulled: %s", container.Image, waiting.Message), LastTransition(pod))
		default:
			if strings.Contains(waiting.Message, "runAsNonRoot") {
				waiting.Message = fmt.Sprintf("image %q runs as root or as a named user; give it a numeric user with --user of stoke deploy, or spec.pod.runAsUser", container.Image)
			}
			return describe(pod, waiting.Reason, waiting.Message, LastTransition(pod))
		}
	}
	return nil
}

// Unschedulable returns the scheduler's reason for leaving a pod without a node, if it has.
func Unschedulable(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Reason == corev1.PodReasonUnschedulable {
			return condition.Message
		}
	}
	return ""
}

// Overdue returns the failure of a pod that has not been ready for the whole timeout. Before that, it
// returns the time that is left.
func Overdue(pod *corev1.Pod, timeout time.Duration, now time.Time) (*v1.Failure, time.Duration) {
	if IsReady(pod) || IsLost(pod) || pod.DeletionTimestamp != nil || pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		return nil, 0
	}
	deadline := LastTransition(pod).Add(timeout)
	if now.Before(deadline) {
		return nil, deadline.Sub(now)
	}
	reason, cause := v1.ReasonStartTimeout, fmt.Sprintf("check that it listens at 0.0.0.0 on %s, and its readiness probe", expectedPort(pod))
	if pod.Status.Phase == corev1.PodPending {
		reason, cause = v1.ReasonPodPending, cmp.Or(Unschedulable(pod), "its events say why it has not started")
		if slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == claim.InstallCommand && s.State.Running != nil }) {
			cause = "it was still downloading the code"
		}
	}
	return describe(pod, reason, fmt.Sprintf("pod %q was not ready after %s: %s", pod.Name, timeout, cause), deadline), 0
}

// expectedPort names the number where the user chose the port, which is for an image.
func expectedPort(pod *corev1.Pod) string {
	for _, container := range pod.Spec.Containers {
		for _, env := range container.Env {
			if container.Name == stoke.FunctionContainerName && env.Name == "PORT" {
				return fmt.Sprintf("port %s (spec.port)", env.Value)
			}
		}
	}
	return "$PORT"
}

// DeathOf says how one of a pod's containers stopped, unless that is running again, or returns nil.
func DeathOf(pod *corev1.Pod) *v1.Failure {
	death, why := exitOf(pod), ""
	// A node that shuts down leaves a pod Succeeded if its containers exit cleanly.
	if disruption := conditionOf(pod, corev1.DisruptionTarget); death != nil && disruption.Status == corev1.ConditionTrue {
		why = cmp.Or(disruption.Message, "Kubernetes stopped the pod")
	} else if pod.Status.Phase == corev1.PodFailed {
		why = pod.Status.Message
	}
	if why != "" {
		// An eviction says nothing against the code.
		death = describe(pod, v1.ReasonEvicted, why, LastTransition(pod))
		death.Unresolved = false
	}
	return death
}

func exitOf(pod *corev1.Pod) (death *v1.Failure) {
	for i, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		end := container.State.Terminated
		if container.State.Waiting != nil {
			end = container.LastTerminationState.Terminated
		}
		isInit := i < len(pod.Status.InitContainerStatuses)
		// The agent and the loader each leave quietly when the other has gone.
		isFollower := container.Name != stoke.FunctionContainerName && len(pod.Status.ContainerStatuses) > 1
		if end == nil || end.ExitCode == 0 && (isInit || isFollower) {
			continue
		}
		if failure := fromAgent(pod, end.Message); failure != nil && container.Name != stoke.FunctionContainerName {
			return failure
		}
		if death == nil || end.ExitCode != 0 && container.Name == stoke.FunctionContainerName {
			message := fmt.Sprintf("container %q exited with code %d (%s)", container.Name, end.ExitCode, end.Reason)
			death = describe(pod, v1.ReasonCrashed, message, cmp.Or(end.FinishedAt.Time, LastTransition(pod)))
			death.Log = strings.TrimSpace(end.Message)
		}
	}
	return death
}

// Reported returns the failure with which a pod's agent last ended, if it has that reason, or else nil.
func Reported(pod *corev1.Pod, reason string) *v1.Failure {
	for _, container := range pod.Status.ContainerStatuses {
		end := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		if container.Name != AgentContainerName || end == nil {
			continue
		}
		if failure := fromAgent(pod, end.Message); failure != nil && failure.Reason == reason {
			return failure
		}
	}
	return nil
}

var reasons = map[claim.Cause]string{
	claim.CauseDownload: v1.ReasonDownloadFailed,
	claim.CauseClaim:    v1.ReasonClaimFailed,
	claim.CauseHang:     v1.ReasonUnresponsive,
	claim.CauseCut:      v1.ReasonWorkCut,
}

// fromAgent reads the claim.Failure that an agent wrote, or returns nil if text is none.
func fromAgent(pod *corev1.Pod, text string) *v1.Failure {
	var reported claim.Failure
	if err := json.Unmarshal([]byte(text), &reported); err != nil || reported.Message == "" || reported.Time.IsZero() {
		return nil
	}
	failure := describe(pod, cmp.Or(reasons[reported.Cause], v1.ReasonLoadFailed), reported.Message, reported.Time)
	failure.Log = reported.Log
	return failure
}

func describe(pod *corev1.Pod, reason, message string, at time.Time) *v1.Failure {
	return &v1.Failure{
		Reason:     reason,
		Message:    message,
		Time:       metav1.NewTime(at).Rfc3339Copy(),
		Pod:        pod.Name,
		Revision:   pod.Labels[stoke.RevisionLabelKey],
		Version:    pod.Labels[stoke.VersionLabelKey],
		Unresolved: true,
	}
}

// Summary returns a failure's message, with the last line of a crashed container's log.
func Summary(failure *v1.Failure) string {
	if failure.Reason != v1.ReasonCrashed || failure.Log == "" {
		return failure.Message
	}
	return failure.Message + ": " + failure.Log[strings.LastIndexByte(failure.Log, '\n')+1:]
}

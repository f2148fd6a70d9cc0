package environment

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/system"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// census is a pool's pods, by how they compare with the template. Ready pods come first in each list.
type census struct {
	current, dead, outdated []*corev1.Pod
}

func sortPods(pods []*corev1.Pod, template *corev1.Pod) (c census) {
	for _, pod := range slices.Concat(ready(pods), slices.DeleteFunc(slices.Clone(pods), podstatus.IsReady)) {
		switch {
		case pod.DeletionTimestamp != nil:
		case pod.Labels[labels.TemplateKey] != template.Labels[labels.TemplateKey],
			labels.Role(pod) != labels.RoleWarm,
			podstatus.IsLost(pod),
			ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0) < *template.Spec.TerminationGracePeriodSeconds:
			c.outdated = append(c.outdated, pod)
		case podstatus.DeathOf(pod) != nil:
			c.dead = append(c.dead, pod)
		default:
			c.current = append(c.current, pod)
		}
	}
	return c
}

func ready(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podstatus.IsReady(pod) })
}

// claimable reports whether functions, which follow the status, can use the pod.
func claimable(status *v1.EnvironmentStatus, pod *corev1.Pod) bool {
	return podstatus.IsReady(pod) && labels.Role(pod) == labels.RoleWarm && pod.Labels[labels.TemplateKey] == status.TemplateDigest
}

// surplus returns the pods to delete. An outdated one stays while it can stand in for one that is not ready.
func (c census) surplus(status *v1.EnvironmentStatus) []*corev1.Pod {
	size := int(status.PoolSize)
	surplus := slices.Clone(c.current[min(size, len(c.current)):])
	gaps := size - len(ready(c.current))
	for _, pod := range c.outdated {
		if gaps > 0 && claimable(status, pod) {
			gaps--
		} else {
			surplus = append(surplus, pod)
		}
	}
	return surplus
}

func updateStatus(status *v1.EnvironmentStatus, pods census, template *corev1.Pod, hasCrashed bool) {
	digest := template.Labels[labels.TemplateKey]
	reason, message := firstProblem(slices.Concat(pods.dead, pods.current))
	// Functions leave the old pods as soon as the template changes, so half the new ones must be there.
	enough := 1
	if status.TemplateDigest != digest && slices.ContainsFunc(pods.outdated, func(pod *corev1.Pod) bool { return claimable(status, pod) }) {
		enough = int(status.PoolSize+1) / 2
	}
	switch last := status.GetCondition(v1.EnvironmentConditionPoolReady); {
	case status.PoolSize > 0 && isCutOff(pods.current):
		status.MarkPoolFailed(v1.ReasonUnreachable, fmt.Sprintf(
			"the controller cannot connect to port %d of the warm pods; have the namespace's NetworkPolicies admit the namespace %s", claim.Port, system.Namespace()))
	case status.PoolSize == 0 || len(ready(pods.current)) >= enough:
		status.MarkPoolReady(digest)
	case reason != "":
		status.MarkPoolFailed(reason, message)
	case hasCrashed && last.IsFalse():
		// The dead pods' replacements have yet to show anything.
		status.MarkPoolFailed(last.Reason, last.Message)
	case status.TemplateDigest == digest:
		// The pool is refilling.
		status.MarkPoolReady(digest)
	default:
		status.MarkPoolStarting()
	}

	status.WarmPods = 0
	for _, pod := range slices.Concat(pods.current, pods.outdated) {
		if claimable(status, pod) && !isUnreachable(pod) {
			status.WarmPods++
		}
	}
}

func isUnreachable(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, labels.UnreachableKey)
}

// isCutOff reports whether there are ready pods, and the controller can reach none of them.
func isCutOff(pods []*corev1.Pod) bool {
	pods = ready(pods)
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !isUnreachable(pod) })
}

// firstProblem says why one of the pods will not become ready unaided, if any shows that.
func firstProblem(pods []*corev1.Pod) (reason, message string) {
	for _, pod := range pods {
		if failure := podstatus.ObstacleOf(pod); failure != nil {
			return failure.Reason, podstatus.Summary(failure)
		}
		if why := podstatus.Unschedulable(pod); why != "" {
			return corev1.PodReasonUnschedulable, why
		}
	}
	return "", ""
}

package collect

import (
	corev1 "k8s.io/api/core/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/kube/labels"
)

// State is what matters of a pod to the reading of its log. Each change of it is a reason to read at once.
type State struct {
	// HasLog says that the function's container has started.
	HasLog bool

	IsRunning bool
	Restarts  int32

	// IsTerminating says that the pod is being deleted, or soon will be because its load failed.
	IsTerminating bool

	isGone bool
}

// StateOf returns a pod's State.
func StateOf(pod *corev1.Pod) State {
	state := State{IsTerminating: pod.DeletionTimestamp != nil || labels.Role(pod) == labels.RoleFailed}
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == stoke.FunctionContainerName {
			state.IsRunning, state.Restarts = status.State.Running != nil, status.RestartCount
			state.HasLog = state.IsRunning || status.State.Terminated != nil || status.LastTerminationState.Terminated != nil
		}
	}
	return state
}

// isEnding reports whether the kubelet may remove the log at any moment.
func (s State) isEnding() bool { return s.IsTerminating || !s.IsRunning || s.isGone }

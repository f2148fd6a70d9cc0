package executor

import (
	"knative.dev/pkg/kmap"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// MakePodProfile describes the pods of a workload, which may be nil. It leaves out the labels of the revision and
// the version, or each change of a Secret would rewrite the ServerlessService.
func MakePodProfile(fn *v1.Function, w *Runnable) *v1.PodProfile {
	profile := &v1.PodProfile{Port: claim.FunctionPort, PortName: PortName}
	switch {
	case w == nil:
	case w.IsPooled():
		profile.Labels = w.Environment.Spec.Pod.Labels
	default:
		profile.Labels = w.Pod.Labels
		for _, container := range w.Pod.Spec.Containers {
			if container.Name == stoke.FunctionContainerName {
				profile.Port = container.Ports[0].ContainerPort
			}
		}
	}
	profile.Labels = kmap.Union(profile.Labels, map[string]string{stoke.FunctionLabelKey: fn.Name})
	return profile
}

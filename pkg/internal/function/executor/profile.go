package executor

import (
	"knative.dev/pkg/kmap"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// MakePodProfile describes the pods of a version, which may be nil. It leaves out the revision and version labels,
// because otherwise every change to a Secret would rewrite the ServerlessService.
func MakePodProfile(fn *v1.Function, runnable *Runnable) *v1.PodProfile {
	profile := &v1.PodProfile{Port: claim.FunctionPort, PortName: PortName}
	switch {
	case runnable == nil:
	case runnable.IsPooled():
		profile.Labels = runnable.Environment.Spec.Pod.Labels
	default:
		profile.Labels = runnable.Pod.Labels
		for _, container := range runnable.Pod.Spec.Containers {
			if container.Name == stoke.FunctionContainerName {
				profile.Port = container.Ports[0].ContainerPort
			}
		}
	}
	profile.Labels = kmap.Union(profile.Labels, map[string]string{stoke.FunctionLabelKey: fn.Name})
	return profile
}

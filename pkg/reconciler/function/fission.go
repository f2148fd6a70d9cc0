package function

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// fission returns what gateways must know about a function that may run one of Fission's images, or nil for any other
// function. It checks the pods as well as the versions, because pods keep running after their Environment has changed its
// runtime or been deleted.
func (o *observation) fission(fn *v1.Function) *v1.FissionFunction {
	isFission := func(pod *corev1.Pod) bool { return pod.Labels[labels.FissionKey] != "" }
	if !o.Latest.IsFission() && !o.Fallback.IsFission() && !slices.ContainsFunc(o.pods, isFission) {
		return nil
	}
	standby := o.serving() != nil && !o.serving().IsFission()
	if o.Status.Pods > 0 {
		standby = !slices.ContainsFunc(o.pods, func(pod *corev1.Pod) bool { return podstatus.IsServing(pod) && isFission(pod) })
	}
	return &v1.FissionFunction{Generation: fn.Generation, Standby: standby}
}

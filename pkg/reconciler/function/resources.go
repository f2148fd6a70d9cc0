package function

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/pkg/kmeta"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/track"
)

// makeServerlessService always sets a selector, instead of relying on the Deployment's. The service then lists the pods
// of both executors while a function moves from one to the other.
func makeServerlessService(t track.Track, traffic *v1.TrafficSpec, deployment *appsv1.Deployment) *v1.ServerlessService {
	fn := t.Function
	sks := &v1.ServerlessService{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       fn.Namespace,
			Name:            t.Name(),
			Labels:          map[string]string{stoke.FunctionLabelKey: fn.Name},
			OwnerReferences: []metav1.OwnerReference{*kmeta.NewControllerRef(fn)},
		},
		Spec: v1.ServerlessServiceSpec{
			Selector:    executor.Selector(t),
			TargetPort:  intstr.FromString(executor.PortName),
			Mode:        modeOf(traffic),
			TrafficSpec: *traffic.DeepCopy(),
		},
	}
	if deployment != nil {
		sks.Spec.ScaleTargetRef = &v1.ScaleTargetRef{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name}
	}
	// Only gateways can split calls.
	if record := fn.Status.Rollout; record.HasCandidate() {
		sks.Spec.Mode = v1.ModeProxy
		if !t.IsCandidate && record.Percent > 0 {
			sks.Spec.Split = &v1.Split{Service: track.Candidate(fn).Name(), Percent: record.Percent, StepKey: stepKey(fn)}
		}
	}
	return sks
}

// makeTraffic returns the timeouts and the scaling of a track, whose version may be nil.
func makeTraffic(t track.Track, version *executor.Runnable) *v1.TrafficSpec {
	fn := t.Function
	traffic := fn.Spec.TrafficSpec.DeepCopy()
	// New timeouts are on trial with the rest of the candidate's revision.
	if version != nil && version.Revision != fn.Status.LatestRevision {
		traffic.StartTimeout, traffic.Timeout = version.Traffic.StartTimeout, version.Traffic.Timeout
	}
	if t.IsCandidate {
		scaling, percent := &traffic.Scaling, max(fn.Status.Rollout.Percent, 1)
		shareOf := func(pods int32) int32 { return (pods*percent + 99) / 100 }
		scaling.MinPods, scaling.RetainPods = shareOf(scaling.MinPods), shareOf(scaling.RetainPods)
		// A candidate is always proved, because it has no earlier revision that its calls could fall back to.
		scaling.InitialPods = new(int32(1))
	}
	return traffic
}

// modeOf lets calls bypass the gateways if the number of pods does not depend on their request counts, there is no
// maxRequestsPerPod for them to enforce, and the function does not expect async calls.
func modeOf(traffic *v1.TrafficSpec) v1.Mode {
	s := &traffic.Scaling
	fixedSize := s.MaxPods != nil && s.MinPods == *s.MaxPods
	if (fixedSize || s.TargetCPUPercent != nil) && s.MaxRequestsPerPod == 0 && traffic.Async == nil {
		return v1.ModeServe
	}
	return v1.ModeProxy
}

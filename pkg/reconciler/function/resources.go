package function

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/pkg/kmeta"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
)

// makeServerlessService always sets a selector, instead of relying on the Deployment's. The service then lists the pods
// of both executors while a function moves from one to the other.
func makeServerlessService(fn *v1.Function, deployment *appsv1.Deployment) *v1.ServerlessService {
	sks := &v1.ServerlessService{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       fn.Namespace,
			Name:            fn.Name,
			Labels:          map[string]string{stoke.FunctionLabelKey: fn.Name},
			OwnerReferences: []metav1.OwnerReference{*kmeta.NewControllerRef(fn)},
		},
		Spec: v1.ServerlessServiceSpec{
			Selector:    executor.Selector(fn),
			TargetPort:  intstr.FromString(executor.PortName),
			Mode:        modeOf(&fn.Spec.Scaling),
			TrafficSpec: *fn.Spec.TrafficSpec.DeepCopy(),
		},
	}
	if deployment != nil {
		sks.Spec.ScaleTargetRef = &v1.ScaleTargetRef{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name}
	}
	return sks
}

// modeOf lets calls bypass the gateways if the number of pods does not depend on their request counts, and there is no
// maxRequestsPerPod for them to enforce.
func modeOf(s *v1.Scaling) v1.Mode {
	fixedSize := s.MaxPods != nil && s.MinPods == *s.MaxPods
	if (fixedSize || s.TargetCPUPercent != nil) && s.MaxRequestsPerPod == 0 {
		return v1.ModeServe
	}
	return v1.ModeProxy
}

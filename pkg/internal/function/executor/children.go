package executor

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/pkg/kmap"
	"knative.dev/pkg/kmeta"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podtemplate"
)

func makeMeta(fn *v1.Function, name, role string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       fn.Namespace,
		Name:            name,
		Labels:          map[string]string{labels.RoleKey: role, stoke.FunctionLabelKey: fn.Name},
		OwnerReferences: []metav1.OwnerReference{*kmeta.NewControllerRef(fn)},
	}
}

// Selector picks the pods that may take a track's requests, on whichever executor.
func Selector(t track.Track) map[string]string {
	return map[string]string{labels.FunctionUIDKey: t.ID(), labels.RoleKey: labels.RoleServing}
}

// MakeDeployment returns the Deployment of a version that is not pooled. It has zero replicas, because only the
// autoscaler sets that number.
func MakeDeployment(t track.Track, runnable *Runnable, proofPods int32) *appsv1.Deployment {
	fn := t.Function
	// DeployedKey keeps the Deployment from selecting the pods that the function has claimed from the pool.
	selector := kmap.Union(Selector(t), map[string]string{labels.DeployedKey: "true"})
	template := runnable.Pod.DeepCopy()
	template.Labels = kmap.Union(template.Labels, selector, map[string]string{
		stoke.FunctionLabelKey: fn.Name,
		stoke.RevisionLabelKey: runnable.Revision,
		stoke.VersionLabelKey:  runnable.Digest,
	})
	if at, ok := fn.Annotations[stoke.RestartedAtAnnotationKey]; ok {
		template.Annotations[stoke.RestartedAtAnnotationKey] = at
	}
	podtemplate.SetServerDefaults(&template.Spec)

	deployment := &appsv1.Deployment{
		ObjectMeta: makeMeta(fn, t.Name(), labels.RoleWorkload),
		Spec: appsv1.DeploymentSpec{
			Replicas:             new(int32(0)),
			Selector:             &metav1.LabelSelector{MatchLabels: selector},
			Template:             *template,
			RevisionHistoryLimit: new(int32(1)),
			Strategy: appsv1.DeploymentStrategy{
				Type:          appsv1.RollingUpdateDeploymentStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("100%"))},
			},
		},
	}
	deployment.Annotations = map[string]string{labels.ProofPodsKey: strconv.Itoa(int(proofPods))}
	return deployment
}

// MakeHPA returns the autoscaler of a Function that has a targetCPUPercent.
func MakeHPA(t track.Track, limits *v1.Limits) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: makeMeta(t.Function, t.Name(), labels.RoleWorkload),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: t.Name()},
			MinReplicas:    &limits.MinPods,
			MaxReplicas:    limits.MaxPods,
			Metrics: []autoscalingv2.MetricSpec{{
				Type: autoscalingv2.ContainerResourceMetricSourceType,
				ContainerResource: &autoscalingv2.ContainerResourceMetricSource{
					Name:      corev1.ResourceCPU,
					Container: stoke.FunctionContainerName,
					Target:    autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: t.Function.Spec.Scaling.TargetCPUPercent},
				},
			}},
		},
	}
}

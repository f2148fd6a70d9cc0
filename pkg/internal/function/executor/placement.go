package executor

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// withDefaultSpread spreads a pool's pods over nodes, unless the Environment has constraints of its own. The scheduler
// does that by default for a Deployment's pods, but not for bare pods.
func withDefaultSpread(env *v1.Environment) []corev1.TopologySpreadConstraint {
	if own := env.Spec.Pod.TopologySpreadConstraints; len(own) > 0 {
		return own
	}
	return []corev1.TopologySpreadConstraint{{
		MaxSkew:           1,
		TopologyKey:       corev1.LabelHostname,
		WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector:     &metav1.LabelSelector{MatchLabels: map[string]string{stoke.EnvironmentLabelKey: env.Name}},
	}}
}

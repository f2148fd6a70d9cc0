package executor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// lostNodeSeconds is how long a pod stays on a node that is unreachable or not ready. Its ReplicaSet creates no
// replacement until then, and Kubernetes' default is five minutes.
const lostNodeSeconds int64 = 10

// withDefaultTolerations adds a toleration of lostNodeSeconds for each lost-node taint that the user's tolerations do not
// cover.
func withDefaultTolerations(own []corev1.Toleration) []corev1.Toleration {
	all := slices.Clone(own)
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(own, func(t corev1.Toleration) bool {
			return (t.Key == "" || t.Key == taint) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
		}) {
			all = append(all, corev1.Toleration{
				Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(lostNodeSeconds),
			})
		}
	}
	return all
}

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

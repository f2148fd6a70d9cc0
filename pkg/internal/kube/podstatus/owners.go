package podstatus

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// CanSupplyPods reports whether a function could claim a pod, now or once the pool has refilled. That can be true although
// the pool is not ready: while a new spec fails to produce pods, the warm pods of the last working spec remain.
func CanSupplyPods(env *v1.Environment) bool {
	return env.Status.PoolSize > 0 && (env.Status.WarmPods > 0 || env.Status.GetCondition(v1.EnvironmentConditionPoolReady).IsTrue())
}

// LoadFailure returns the recorded failure of a version that has not loaded since, or nil.
func LoadFailure(status *v1.FunctionStatus, version string) *v1.Failure {
	if f := status.LastFailure; f != nil && f.Unresolved && f.Version == version {
		return f
	}
	return nil
}

// RefusalOf returns the reason that a Deployment's pods cannot even be created, such as a quota.
func RefusalOf(deployment *appsv1.Deployment) error {
	if deployment == nil {
		return nil
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return fmt.Errorf("creating a pod: %s", condition.Message)
		}
	}
	return nil
}

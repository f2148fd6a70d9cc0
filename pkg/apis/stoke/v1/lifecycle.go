package v1

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/kmeta"
)

// Dependency is an object whose readiness another object shows in a condition of its own.
// +k8s:deepcopy-gen=false
// +kubebuilder:object:generate=false
type Dependency interface {
	duckv1.KRShaped
	kmeta.OwnerRefable
}

// Readiness returns an object's Ready condition, which is Unknown until its current spec has been observed.
func Readiness(obj duckv1.KRShaped) *apis.Condition {
	status := obj.GetStatus()
	if ready := status.GetCondition(apis.ConditionReady); ready != nil && status.ObservedGeneration == obj.GetGeneration() {
		return ready
	}
	return &apis.Condition{Status: corev1.ConditionUnknown, Reason: ReasonNotObserved, Message: "the controller has not seen the latest spec yet"}
}

var notReadyReasons = map[string]string{
	"Environment":       ReasonEnvironmentNotReady,
	"Function":          ReasonFunctionNotReady,
	"ServerlessService": ReasonServerlessServiceNotReady,
}

// propagateReadiness sets a condition from the readiness of an object that it depends on.
func propagateReadiness(conditions apis.ConditionManager, condition apis.ConditionType, from Dependency) {
	ready, kind := Readiness(from), from.GetGroupVersionKind().Kind
	message := fmt.Sprintf("%s %q is not ready: %s", kind, from.GetName(), ready.Message)
	switch {
	case ready.IsTrue():
		conditions.MarkTrue(condition)
	case ready.IsFalse():
		conditions.MarkFalse(condition, ready.Reason, "%s", message)
	default:
		conditions.MarkUnknown(condition, notReadyReasons[kind], "%s", message)
	}
}

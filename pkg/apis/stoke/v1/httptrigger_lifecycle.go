package v1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

const (
	// HTTPTriggerConditionAdmitted is True when no other trigger takes this one's host or requests.
	HTTPTriggerConditionAdmitted apis.ConditionType = "Admitted"

	// HTTPTriggerConditionTargetsReady is True when every target exists, and those with a share can answer.
	HTTPTriggerConditionTargetsReady apis.ConditionType = "TargetsReady"
)

var httpTriggerConditions = apis.NewLivingConditionSet(HTTPTriggerConditionAdmitted, HTTPTriggerConditionTargetsReady)

// GetGroupVersionKind implements kmeta.OwnerRefable.
func (*HTTPTrigger) GetGroupVersionKind() schema.GroupVersionKind {
	return SchemeGroupVersion.WithKind("HTTPTrigger")
}

// GetConditionSet implements duckv1.KRShaped.
func (*HTTPTrigger) GetConditionSet() apis.ConditionSet { return httpTriggerConditions }

// GetStatus implements duckv1.KRShaped.
func (t *HTTPTrigger) GetStatus() *duckv1.Status { return &t.Status.Status }

// IsReady reports whether the current spec has been observed and is Ready.
func (t *HTTPTrigger) IsReady() bool { return Readiness(t).IsTrue() }

// MarkAdmitted records that the route gets all that it matches.
func (s *HTTPTriggerStatus) MarkAdmitted() {
	httpTriggerConditions.Manage(s).MarkTrue(HTTPTriggerConditionAdmitted)
}

// MarkNotAdmitted records why the route does not get all that it matches.
func (s *HTTPTriggerStatus) MarkNotAdmitted(reason, message string) {
	httpTriggerConditions.Manage(s).MarkFalse(HTTPTriggerConditionAdmitted, reason, "%s", message)
}

// WithdrawRoute has gateways stop serving the trigger.
func (s *HTTPTriggerStatus) WithdrawRoute() {
	s.URL, s.Route, s.HostClaimTime, s.Canary = "", nil, nil, nil
}

// MarkTargetsReady records that the targets can answer.
func (s *HTTPTriggerStatus) MarkTargetsReady() {
	httpTriggerConditions.Manage(s).MarkTrue(HTTPTriggerConditionTargetsReady)
}

// MarkTargetMissing records that a target does not exist.
func (s *HTTPTriggerStatus) MarkTargetMissing(target Target) {
	httpTriggerConditions.Manage(s).MarkFalse(HTTPTriggerConditionTargetsReady, ReasonTargetMissing, "%s %q does not exist", target.Kind, target.Name)
}

// PropagateTargetStatus shows the readiness of a target that cannot answer.
func (s *HTTPTriggerStatus) PropagateTargetStatus(target Dependency) {
	propagateReadiness(httpTriggerConditions.Manage(s), HTTPTriggerConditionTargetsReady, target)
}

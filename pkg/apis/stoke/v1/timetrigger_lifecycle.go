package v1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

const (
	// TimeTriggerConditionAdmitted is True when the spec is valid and its namespace is allowed.
	TimeTriggerConditionAdmitted apis.ConditionType = "Admitted"

	// TimeTriggerConditionTargetReady is True when the target exists and can answer.
	TimeTriggerConditionTargetReady apis.ConditionType = "TargetReady"
)

var timeTriggerConditions = apis.NewLivingConditionSet(TimeTriggerConditionAdmitted, TimeTriggerConditionTargetReady)

// GetGroupVersionKind implements kmeta.OwnerRefable.
func (*TimeTrigger) GetGroupVersionKind() schema.GroupVersionKind {
	return SchemeGroupVersion.WithKind("TimeTrigger")
}

// GetConditionSet implements duckv1.KRShaped.
func (*TimeTrigger) GetConditionSet() apis.ConditionSet { return timeTriggerConditions }

// GetStatus implements duckv1.KRShaped.
func (t *TimeTrigger) GetStatus() *duckv1.Status { return &t.Status.Status }

// IsReady reports whether the current spec has been observed and is Ready.
func (t *TimeTrigger) IsReady() bool { return Readiness(t).IsTrue() }

// MarkAdmitted records that Stoke acts on the spec.
func (s *TimeTriggerStatus) MarkAdmitted() {
	timeTriggerConditions.Manage(s).MarkTrue(TimeTriggerConditionAdmitted)
}

// MarkNotAdmitted records why Stoke does not act on the spec.
func (s *TimeTriggerStatus) MarkNotAdmitted(reason, message string) {
	timeTriggerConditions.Manage(s).MarkFalse(TimeTriggerConditionAdmitted, reason, "%s", message)
}

// MarkTargetMissing records that the target does not exist.
func (s *TimeTriggerStatus) MarkTargetMissing(target Target) {
	timeTriggerConditions.Manage(s).MarkFalse(TimeTriggerConditionTargetReady, ReasonTargetMissing, "%s %q does not exist", target.Kind, target.Name)
}

// MarkTargetReady records that the target can answer.
func (s *TimeTriggerStatus) MarkTargetReady() {
	timeTriggerConditions.Manage(s).MarkTrue(TimeTriggerConditionTargetReady)
}

// PropagateTargetStatus shows the readiness of a target that cannot answer.
func (s *TimeTriggerStatus) PropagateTargetStatus(target Dependency) {
	propagateReadiness(timeTriggerConditions.Manage(s), TimeTriggerConditionTargetReady, target)
}

package v1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

const (
	// EventTriggerConditionAdmitted is True when the spec is valid and its namespace is allowed.
	EventTriggerConditionAdmitted apis.ConditionType = "Admitted"

	// EventTriggerConditionTargetReady is True when the target exists and can answer.
	EventTriggerConditionTargetReady apis.ConditionType = "TargetReady"

	// EventTriggerConditionConsuming is True when a consumer is connected to the source, and nothing holds its events up.
	EventTriggerConditionConsuming apis.ConditionType = "Consuming"
)

var eventTriggerConditions = apis.NewLivingConditionSet(EventTriggerConditionAdmitted, EventTriggerConditionTargetReady, EventTriggerConditionConsuming)

// GetGroupVersionKind implements kmeta.OwnerRefable.
func (*EventTrigger) GetGroupVersionKind() schema.GroupVersionKind {
	return SchemeGroupVersion.WithKind("EventTrigger")
}

// GetConditionSet implements duckv1.KRShaped.
func (*EventTrigger) GetConditionSet() apis.ConditionSet { return eventTriggerConditions }

// GetStatus implements duckv1.KRShaped.
func (t *EventTrigger) GetStatus() *duckv1.Status { return &t.Status.Status }

// IsReady reports whether the current spec has been observed and is Ready.
func (t *EventTrigger) IsReady() bool { return Readiness(t).IsTrue() }

// MarkAdmitted records that Stoke acts on the spec.
func (s *EventTriggerStatus) MarkAdmitted() {
	eventTriggerConditions.Manage(s).MarkTrue(EventTriggerConditionAdmitted)
}

// MarkNotAdmitted records why Stoke does not act on the spec.
func (s *EventTriggerStatus) MarkNotAdmitted(reason, message string) {
	eventTriggerConditions.Manage(s).MarkFalse(EventTriggerConditionAdmitted, reason, "%s", message)
}

// MarkTargetMissing records that the target does not exist.
func (s *EventTriggerStatus) MarkTargetMissing(target Target) {
	eventTriggerConditions.Manage(s).MarkFalse(EventTriggerConditionTargetReady, ReasonTargetMissing,
		"%s %q does not exist, so events wait in the source", target.Kind, target.Name)
}

// MarkTargetReady records that the target can answer.
func (s *EventTriggerStatus) MarkTargetReady() {
	eventTriggerConditions.Manage(s).MarkTrue(EventTriggerConditionTargetReady)
}

// PropagateTargetStatus shows the readiness of a target that cannot answer.
func (s *EventTriggerStatus) PropagateTargetStatus(target Dependency) {
	propagateReadiness(eventTriggerConditions.Manage(s), EventTriggerConditionTargetReady, target)
}

// MarkConsuming records that a consumer is connected to the source.
func (s *EventTriggerStatus) MarkConsuming() {
	eventTriggerConditions.Manage(s).MarkTrue(EventTriggerConditionConsuming)
}

// MarkConsumerPending records what the trigger waits for before it is known to be consuming.
func (s *EventTriggerStatus) MarkConsumerPending(reason, message string) {
	eventTriggerConditions.Manage(s).MarkUnknown(EventTriggerConditionConsuming, reason, "%s", message)
}

// MarkNotConsuming records what keeps events from being read or finished.
func (s *EventTriggerStatus) MarkNotConsuming(reason, message string) {
	eventTriggerConditions.Manage(s).MarkFalse(EventTriggerConditionConsuming, reason, "%s", message)
}

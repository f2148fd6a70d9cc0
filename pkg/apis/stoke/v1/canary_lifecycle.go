package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
)

const (
	// CanaryConditionAdmitted is True when the trigger's requests are this Canary's to move.
	CanaryConditionAdmitted apis.ConditionType = "Admitted"

	// CanaryConditionRolledOut is True when the new target has passed every step.
	CanaryConditionRolledOut apis.ConditionType = "RolledOut"
)

var canaryConditions = apis.NewLivingConditionSet(CanaryConditionAdmitted, CanaryConditionRolledOut)

// GetGroupVersionKind implements kmeta.OwnerRefable.
func (*Canary) GetGroupVersionKind() schema.GroupVersionKind {
	return SchemeGroupVersion.WithKind("Canary")
}

// GetConditionSet implements duckv1.KRShaped.
func (*Canary) GetConditionSet() apis.ConditionSet { return canaryConditions }

// GetStatus implements duckv1.KRShaped.
func (c *Canary) GetStatus() *duckv1.Status { return &c.Status.Status }

// IsReady reports whether the current spec has been observed and is Ready.
func (c *Canary) IsReady() bool { return Readiness(c).IsTrue() }

// MarkAdmitted records that the Canary may move the trigger's requests.
func (s *CanaryStatus) MarkAdmitted() { canaryConditions.Manage(s).MarkTrue(CanaryConditionAdmitted) }

// MarkNotAdmitted records why the Canary moves no requests.
func (s *CanaryStatus) MarkNotAdmitted(reason, message string) {
	canaryConditions.Manage(s).MarkFalse(CanaryConditionAdmitted, reason, "%s", message)
}

// MarkPending puts the rollout back before its first step.
func (s *CanaryStatus) MarkPending() {
	s.Phase, s.Weight, s.CurrentStep = CanaryPending, 0, nil
	s.MarkWaiting(ReasonPending, "the rollout has not begun")
}

// MarkStepStarted records a new step.
func (s *CanaryStatus) MarkStepStarted(weight int32, now time.Time) {
	s.Phase, s.Weight, s.CurrentStep = CanaryProgressing, weight, newStep(now)
}

func newStep(now time.Time) *CanaryStep {
	return &CanaryStep{StartTime: metav1.NewMicroTime(now), UpdateTime: metav1.NewTime(now)}
}

// MarkWaiting records what the rollout waits for.
func (s *CanaryStatus) MarkWaiting(reason, message string) {
	canaryConditions.Manage(s).MarkUnknown(CanaryConditionRolledOut, reason, "%s", message)
}

// MarkBlocked records what must be mended before the rollout can go on.
func (s *CanaryStatus) MarkBlocked(reason, message string) {
	canaryConditions.Manage(s).MarkFalse(CanaryConditionRolledOut, reason, "%s", message)
}

// PropagateTargetStatus shows the readiness of a target that the rollout waits for.
func (s *CanaryStatus) PropagateTargetStatus(target Dependency) {
	propagateReadiness(canaryConditions.Manage(s), CanaryConditionRolledOut, target)
}

// MarkSucceeded records that the last step has passed.
func (s *CanaryStatus) MarkSucceeded() {
	s.Phase = CanarySucceeded
	canaryConditions.Manage(s).MarkTrue(CanaryConditionRolledOut)
}

// MarkFailed gives all requests back, and records why.
func (s *CanaryStatus) MarkFailed(reason, message string) {
	s.Phase, s.Weight = CanaryFailed, 0
	s.MarkBlocked(reason, message)
}

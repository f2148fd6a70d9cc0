package plan

import v1 "stoke.dev/stoke/pkg/apis/stoke/v1"

// Phase is how far the latest version has come.
type Phase string

const (
	// Unresolved means that there is no latest version, because something that it needs is missing or invalid.
	Unresolved Phase = "Unresolved"
	// Failed means that it has failed to load, and has not loaded since.
	Failed Phase = "Failed"
	// RollingOut means that pods of an earlier version still serve.
	RollingOut Phase = "RollingOut"
	// Loading means that it is waiting for its proof, and that no pod serves.
	Loading Phase = "Loading"
	// Ready means that it takes all calls.
	Ready Phase = "Ready"
)

// Phase returns how far the latest version has come. It needs LatestLoaded and OldPodsRevision to cover all of the pods.
func (f Facts) Phase() Phase {
	switch {
	case f.Latest == nil:
		return Unresolved
	case f.failureOf(f.Latest) != nil:
		return Failed
	case f.OldPodsRevision != "":
		return RollingOut
	case f.needsProof():
		return Loading
	default:
		return Ready
	}
}

// ServingRevision returns the revision that would answer a call now, or "" if none would. It goes by the pods if there are
// any, and otherwise by what a call would start. Like Phase, it needs the facts about all of the pods.
func (f Facts) ServingRevision() string {
	switch {
	case f.Latest != nil && f.LatestLoaded:
		return f.Latest.Revision
	case f.OldPodsRevision != "":
		return f.OldPodsRevision
	case f.Latest != nil && f.Latest.CanStart() && !f.needsProof():
		return f.Latest.Revision
	case f.Fallback != nil && f.Fallback.CanStart() && f.failureOf(f.Fallback) == nil:
		return f.Fallback.Revision
	default:
		return ""
	}
}

// Obstacle returns the reason with which calls are refused at once while no pod serves, going by the conditions that the
// Function reconciler has written. It is empty if a call should wait. That includes a version that fails although the
// function has worked before, since its Deployment's pods may only be restarting.
func (f Facts) Obstacle() string {
	condition := f.Status.GetCondition(v1.FunctionConditionVersionReady)
	if condition.IsFalse() && f.Fallback == nil && (f.Latest == nil || f.Status.ProvenRevision == "") {
		return condition.Reason
	}
	return ""
}

// Package rollout decides how far the gradual release of a function's revision has come. It is pure: it changes only the
// status of the Function that it is given.
//
// A pass calls Begin before it looks at any pod, and Advance after it has written the children. The children therefore
// follow only the spec and a record that is already stored, so a verdict whose status is dropped has moved no calls.
package rollout

import (
	"cmp"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Begin makes the status's rollout agree with the spec and the latest revision: it starts one, replaces its candidate,
// promotes it or calls it off. isEdited says that the spec or the code has changed since the status was stored.
func Begin(fn *v1.Function, isEdited bool, now time.Time) {
	status := &fn.Status
	current, latest, isGradual := status.Rollout, status.LatestRevision, fn.Spec.Rollout.IsGradual()

	var released string
	switch {
	case !current.HasCandidate() && !isEdited:
		// An earlier revision may serve for other reasons, such as a missing Secret. That starts no rollout.
		return
	case !current.HasCandidate():
		released = cmp.Or(status.ServingRevision, status.ProvenRevision)
	case current.To == latest:
		if !isGradual {
			current.MarkPromoting()
		}
		return
	case current.IsUndecided() || !current.Candidate.Loaded && status.ProvenRevision != current.To:
		// A candidate that was promoted counts as released only if it has loaded.
		released = current.From
	default:
		released = current.To
	}

	switch {
	case isGradual && released != "" && released != latest:
		status.Rollout = &v1.RolloutStatus{Phase: v1.RolloutPending, From: released, To: latest}
	case current.HasCandidate():
		current.MarkEnding(now)
	}
}

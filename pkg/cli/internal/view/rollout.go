package view

import (
	"fmt"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/rollout"
)

// describeRollout returns the lines about a gradual release: the one under way, or else the setting for the next.
func describeRollout(fn *v1.Function) []string {
	record, spec := fn.Status.Rollout, fn.Spec.Rollout
	var setting string
	switch {
	case !spec.IsGradual():
	case spec.Step != nil:
		setting = fmt.Sprintf("in steps of %d%%, each of at least %s", *spec.Step, spec.WithDefaults().Interval)
	case spec.Percent != nil:
		setting = fmt.Sprintf("held at %d%% of the calls", *spec.Percent)
	}
	switch {
	case record.IsUndecided():
		lines := []string{fmt.Sprintf("%s gets %d%% of the calls; %s", record.To, record.Percent, rollout.DescribeStep(record.CurrentStep))}
		if spec != nil && spec.Step != nil {
			lines = append(lines, "it is released "+setting)
		}
		if url := record.Candidate.URL; url != nil {
			lines = append(lines, "it alone answers at "+url.String())
		}
		return lines
	case record.HasCandidate():
		return []string{record.To + " has been promoted, and is replacing " + record.From}
	case setting != "":
		return []string{"none under way; a new revision is released gradually, " + setting}
	default:
		return nil
	}
}

// adviceOnRollout returns the next step in a gradual release that waits for a person, and otherwise "".
func (r *Report) adviceOnRollout() string {
	fn, record := r.Function, r.Function.Status.Rollout
	if record == nil {
		return ""
	}
	promote, rollback := r.scope.Command("stoke promote", fn.Name), r.scope.Command("stoke rollback", fn.Name)
	logs := r.scope.Command("stoke logs", fn.Name, "--revision", record.To)
	switch {
	case record.Phase == v1.RolloutFailed:
		return fmt.Sprintf("see why with %s, and deploy again; or drop that code with %s", logs, rollback)
	case record.Phase == v1.RolloutHolding && record.CurrentStep != nil && record.CurrentStep.Errors > 0:
		return fmt.Sprintf("some of its calls fail; see why with %s, or call it off with %s", logs, rollback)
	case record.Phase == v1.RolloutHolding && fn.IsReady():
		return fmt.Sprintf("watch it with %s; then release it with %s, or call it off with %s", r.scope.Command("stoke top", fn.Name), promote, rollback)
	case v1.Readiness(fn).Reason == v1.ReasonAwaitingRequests:
		return fmt.Sprintf("send the function more calls, or release it now with %s", promote)
	default:
		return ""
	}
}

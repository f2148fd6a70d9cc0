package function

import (
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// markConditions states in the Function's conditions how far the latest version has come, and which revision serves.
func (o *observation) markConditions() {
	status := o.Status
	switch {
	case o.Latest != nil && o.Latest.IsPooled() && !isReplacingPods(o.Latest.Environment):
		status.PropagateEnvironmentStatus(o.Latest.Environment)
	case o.problem != nil && o.problem.InEnvironment:
		status.MarkEnvironmentFailed(o.problem.Reason, o.problem.Message)
	default:
		status.MarkEnvironmentReady()
	}

	switch o.Phase() {
	case plan.Unresolved:
		status.MarkVersionFailed(o.problem.Reason, o.problem.Message)
		status.MissingInput = o.problem.Missing
	case plan.Failed:
		status.MarkVersionFailed(status.LastFailure.Reason, podstatus.Summary(status.LastFailure))
	case plan.RollingOut:
		status.MarkVersionPending(v1.ReasonRollingOut, "pods with earlier code or inputs serve until new ones have started, or the pool can spare some")
	case plan.Loading:
		status.MarkVersionPending(v1.ReasonLoading, "waiting for a pod to start with the code")
	case plan.Ready:
		status.MarkVersionReady()
	}

	if revision := o.ServingRevision(); revision != "" {
		status.MarkServing(revision)
	} else {
		status.MarkNotServing()
	}
}

// isReplacingPods reports whether an Environment is not ready only because it is replacing its warm pods. The old ones
// can be claimed meanwhile, so its functions' statuses need not change.
func isReplacingPods(env *v1.Environment) bool {
	return v1.Readiness(env).IsUnknown() && podstatus.CanSupplyPods(env)
}

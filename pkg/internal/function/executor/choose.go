package executor

import (
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// Choose returns the workload that takes demand, and the one that must be shown to load. New code gets no
// demand until the status shows that it has loaded, so code that hangs or fails holds up no call that the old
// code could answer. Any of the workloads may be nil.
func Choose(latest, proven *Runnable, status *v1.FunctionStatus, limits *v1.Limits) (serve, prove *Runnable) {
	switch {
	case latest == nil:
		return proven, nil
	case !latest.NeedsProof(status, limits):
		return latest, nil
	case proven == nil:
		return latest, latest
	default:
		return proven, latest
	}
}

// NeedsProof reports whether a pod must load the workload before that can be trusted with calls.
func (w *Runnable) NeedsProof(status *v1.FunctionStatus, limits *v1.Limits) bool {
	return podstatus.LoadFailure(status, w.Digest) != nil || limits.InitialPods > 0 && status.ProvenRevision != w.Revision
}

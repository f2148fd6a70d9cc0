// Package plan decides which version of a function takes its calls, and which one is being proved.
//
// A revision is proven once a pod has loaded a version of it. Until then, unless initialPods is 0, calls start pods of the
// fallback, so they do not wait for code that may hang or fail. A Deployment is the exception: it has a single template, so
// while it tries new code only its old pods that still run can answer.
//
// A plan covers one track. During a gradual release, the latest version of the main track is that of the released revision.
//
// The Function reconciler, the scaler and the pool all call Make. They agree because each starts from the Function's
// status, to which it adds only what it has seen of the pods.
package plan

import (
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// RetryInterval is how long a Deployment stays on the fallback before it tries a failed version again. The cause of the
// failure may have passed by then: a missing image may have been pushed, for example.
const RetryInterval = 2 * time.Minute

// Facts are all that a Plan depends on.
type Facts struct {
	// Latest is the version of the revision that the track should run. It is nil if that cannot be resolved, as when a Secret is missing.
	Latest *executor.Runnable

	// Fallback is the version of the last revision that loaded. It is nil if there is none, if it cannot be resolved,
	// or if that revision is Latest's.
	Fallback *executor.Runnable

	Status *v1.FunctionStatus
	Limits *v1.Limits
	Now    time.Time

	// LatestLoaded says that a pod serves Latest, and LatestFailed that a pod has failed to load it. The pool
	// learns of either before the status records it.
	LatestLoaded, LatestFailed bool

	// OldPodsRevision is the revision of a pod that serves any version but Latest, or empty if there is no such pod.
	OldPodsRevision string
}

// ForPool leaves out the versions whose pods do not come from a pool, or whose pool has no template yet. While a
// function moves between executors, the pool thus plans as if the other executor's version did not exist.
func (f Facts) ForPool() Facts {
	ifPooled := func(r *executor.Runnable) *executor.Runnable {
		if r == nil || !r.IsPooled() || r.Template == "" {
			return nil
		}
		return r
	}
	f.Latest, f.Fallback = ifPooled(f.Latest), ifPooled(f.Fallback)
	return f
}

// Plan is what a function should run.
type Plan struct {
	// Serve is the version of the pods that are started for calls. It is nil if no version can be resolved.
	Serve *executor.Runnable

	// Prove is the version that must be shown to load, or nil. It gets ProofPods pods whether or not there are calls.
	// It is also Serve if there is no fallback, or once a pod has loaded it.
	Prove     *executor.Runnable
	ProofPods int32

	// Deploy is the version of the function's Deployment. That has only one template, so it is either Serve or Prove.
	// If Deploy is a pooled version, the function needs no Deployment.
	Deploy *executor.Runnable

	// ValidFor is how soon the plan changes even if no fact but the time does, or 0 if it never does.
	ValidFor time.Duration
}

// Make returns the plan for the given facts. It is a pure function.
func Make(f Facts) Plan {
	p := Plan{Serve: f.serve()}
	p.Deploy = p.Serve
	// This ignores LatestLoaded: the proof goes on until the status records the load. Otherwise the pod could be
	// deleted before the Function reconciler has seen it.
	if f.needsProof() {
		p.Prove, p.ProofPods = f.Latest, max(1, f.Limits.InitialPods)
	}
	if p.Prove != nil && p.Prove != p.Serve && !p.Prove.IsPooled() {
		var mayTry bool
		if mayTry, p.ValidFor = f.mayDeployLatest(); mayTry {
			p.Deploy = p.Prove
		}
	}
	return p
}

// failureOf returns the recorded reason why a version does not load, or nil.
func (f Facts) failureOf(r *executor.Runnable) *v1.Failure {
	return podstatus.LoadFailure(f.Status, r.Digest)
}

// needsProof reports whether a pod must be started to show that the latest version loads. A version that has failed
// always needs a proof. Otherwise only a revision that has not loaded yet does, so a changed Secret or Environment needs
// none, and an initialPods of 0 turns such proofs off.
func (f Facts) needsProof() bool {
	return f.Latest != nil && (f.failureOf(f.Latest) != nil || f.Limits.InitialPods > 0 && f.Status.ProvenRevision != f.Latest.Revision)
}

func (f Facts) serve() *executor.Runnable {
	switch {
	case f.Latest == nil:
		return f.Fallback
	case f.Fallback != nil && !f.LatestLoaded && (f.LatestFailed || f.needsProof()):
		return f.Fallback
	default:
		return f.Latest
	}
}

// mayDeployLatest reports whether a Deployment may leave the fallback to try the latest version. If it may do so later,
// wait says when.
func (f Facts) mayDeployLatest() (ok bool, wait time.Duration) {
	switch failure := f.failureOf(f.Latest); {
	case failure == nil:
		return true, 0
	case failure.Reason == v1.ReasonStartTimeout:
		// A Deployment never retries code that hangs, because each try would keep calls waiting until they time out.
		return false, 0
	default:
		wait = max(failure.Time.Add(RetryInterval).Sub(f.Now), 0)
		return wait == 0, wait
	}
}

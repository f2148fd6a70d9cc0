package function

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

// retryInterval is how long a Deployment stays on the last good revision before it tries a failed one
// again, whose image may have been pushed since.
const retryInterval = 2 * time.Minute

// observation is all that decides what a Function's status says about its code, and what it runs.
type observation struct {
	now    time.Time
	limits *v1.Limits
	pods   []*corev1.Pod

	// latest is nil if there is a problem. proven is the workload of the last revision that loaded, or nil.
	latest, proven *executor.Runnable
	problem        *problem.Error

	// missingSecrets names the AnnounceKey or Ticket of either that does not exist yet.
	missingSecrets sets.Set[string]

	// waitsToRefresh says that the function has a place in a line of refreshes.
	waitsToRefresh bool

	// validFor is how soon the passing of time alone changes a conclusion, or 0.
	validFor time.Duration
}

func (o *observation) expiresIn(delay time.Duration) { o.validFor = pace.Sooner(o.validFor, delay) }

func (o *observation) updateStatus(status *v1.FunctionStatus) {
	serving := slices.DeleteFunc(slices.Clone(o.pods), func(pod *corev1.Pod) bool { return !podstatus.IsServing(pod) })
	status.Pods = int32(len(serving))
	old := slices.DeleteFunc(slices.Clone(serving), func(pod *corev1.Pod) bool { return o.isLatest(pod.Labels[stoke.VersionLabelKey]) })
	loaded := len(old) < len(serving)

	o.recordFailure(status)
	if loaded {
		status.ProvenRevision, o.proven = o.latest.Revision, o.latest
		if failure := o.latestFailure(status); failure != nil {
			failure.Unresolved = false
		}
	}

	switch {
	case o.latest != nil && o.latest.IsPooled() && !isMoving(o.latest.Environment):
		status.PropagateEnvironmentStatus(o.latest.Environment)
	case o.problem != nil && o.problem.InEnvironment:
		status.MarkEnvironmentFailed(o.problem.Reason, o.problem.Message)
	default:
		status.MarkEnvironmentReady()
	}

	switch {
	case o.problem != nil:
		status.MarkVersionFailed(o.problem.Reason, o.problem.Message)
	case o.latestFailure(status) != nil:
		status.MarkVersionFailed(status.LastFailure.Reason, podstatus.Summary(status.LastFailure))
	case len(old) > 0:
		status.MarkVersionPending(v1.ReasonRollingOut, "pods with earlier code or inputs serve until new ones have started, or the pool can spare some")
	case o.latest.NeedsProof(status, o.limits):
		status.MarkVersionPending(v1.ReasonLoading, "waiting for a pod to start with the code")
	default:
		status.MarkVersionReady()
	}

	switch {
	case loaded:
		status.MarkServing(o.latest.Revision)
	case len(old) > 0:
		status.MarkServing(old[0].Labels[stoke.RevisionLabelKey])
	case o.latest != nil && o.latest.CanStart() && !o.latest.NeedsProof(status, o.limits):
		status.MarkServing(o.latest.Revision)
	case o.proven != nil && o.proven.CanStart() && podstatus.LoadFailure(status, o.proven.Digest) == nil:
		status.MarkServing(o.proven.Revision)
	default:
		status.MarkNotServing()
	}
}

// isMoving reports whether a pool is only moving to new pods. It has its old ones meanwhile, so that changes
// the status of none of its functions.
func isMoving(env *v1.Environment) bool {
	return v1.Readiness(env).IsUnknown() && podstatus.CanSupplyPods(env)
}

func (o *observation) isLatest(digest string) bool {
	return o.latest != nil && o.latest.Digest == digest
}

// latestFailure returns why the latest version does not load, or nil.
func (o *observation) latestFailure(status *v1.FunctionStatus) *v1.Failure {
	if o.latest == nil {
		return nil
	}
	return podstatus.LoadFailure(status, o.latest.Digest)
}

func (o *observation) provenServes(status *v1.FunctionStatus) bool {
	return o.proven != nil && o.proven.Revision == status.ServingRevision
}

// toDeploy returns the workload that the function's Deployment should have, and the pods that must prove
// it. A Deployment has one template, so falling back means going back to the last one that worked.
func (o *observation) toDeploy(status *v1.FunctionStatus) (_ *executor.Runnable, proofPods int32) {
	serve, prove := executor.Choose(o.latest, o.proven, status, o.limits)
	if prove == nil || serve != prove && (prove.IsPooled() || o.holdsBack(o.latestFailure(status))) {
		return serve, 0
	}
	return prove, max(1, o.limits.InitialPods)
}

// holdsBack reports whether a version's failure, if any, keeps a Deployment from trying it now.
func (o *observation) holdsBack(failure *v1.Failure) bool {
	if failure == nil {
		return false
	}
	// Each try at code that hangs would keep calls waiting until they time out.
	if failure.Reason == v1.ReasonStartTimeout {
		return true
	}
	wait := failure.Time.Add(retryInterval).Sub(o.now)
	o.expiresIn(wait)
	return wait > 0
}

// recordFailure keeps the newest failure, except that nothing displaces the reason why the latest version
// does not load: the pod that showed it is soon deleted.
func (o *observation) recordFailure(status *v1.FunctionStatus) {
	urgency := func(f *v1.Failure) int {
		if f.Unresolved && o.isLatest(f.Version) {
			return 1
		}
		return 0
	}
	for _, pod := range o.pods {
		failure, last := o.failureOf(pod), status.LastFailure
		if failure == nil {
			continue
		}
		if last != nil && last.Version == failure.Version && !failure.Time.After(last.Time.Time) {
			continue
		}
		if last != nil && cmp.Or(urgency(failure)-urgency(last), failure.Time.Compare(last.Time.Time)) <= 0 {
			continue
		}
		status.LastFailure = o.redact(failure)
	}
}

func (o *observation) failureOf(pod *corev1.Pod) *v1.Failure {
	if failure := podstatus.FailureOf(pod); failure != nil {
		return failure
	}
	failure, left := podstatus.Overdue(pod, o.limits.StartTimeout.Duration, o.now)
	o.expiresIn(left)
	return failure
}

// redact removes Secret values from what users' code wrote. Those of an earlier version are no longer
// known, so none of its words are kept.
func (o *observation) redact(failure *v1.Failure) *v1.Failure {
	for _, w := range []*executor.Runnable{o.latest, o.proven} {
		if w != nil && w.Digest == failure.Version {
			failure.Message, failure.Log = w.Redact(failure.Message), w.Redact(failure.Log)
			if w.MayDiffer && failure.Reason == v1.ReasonCrashed {
				failure.Log = ""
			}
			return failure
		}
	}
	if failure.Log = ""; failure.Reason == v1.ReasonLoadFailed || failure.Reason == v1.ReasonDownloadFailed {
		failure.Message = "an earlier version failed to load"
	}
	return failure
}

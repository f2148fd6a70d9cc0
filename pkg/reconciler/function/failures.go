package function

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/controller"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// recordPods writes into the status what the pods show: how many serve, the last failure, and whether the latest version
// has loaded. The plan is made from that status, so this comes first. Each new failure also gets an event.
func (o *observation) recordPods(ctx context.Context) {
	fn, status := o.track.Function, o.Status
	previous, latestHadFailed := status.LastFailure, o.latestFailure() != nil

	status.Pods = 0
	for _, pod := range o.pods {
		if podstatus.IsServing(pod) {
			status.Pods++
		}
		if failure := o.failureOf(pod); failure != nil && o.replaces(failure, status.LastFailure) {
			status.LastFailure = o.redact(failure)
		}
	}
	if o.LatestLoaded {
		status.ProvenRevision, o.Fallback = o.Latest.Revision, nil
		if failure := o.latestFailure(); failure != nil {
			failure.Unresolved = false
		}
	}

	// Further failures of the same version would tell the user nothing new.
	if failure := o.latestFailure(); failure != nil && !latestHadFailed {
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, failure.Reason, "Revision %q does not start: %s", failure.Revision, podstatus.Summary(failure))
	}
	if failure := status.LastFailure; failure != previous && failure.Reason == v1.ReasonUnresponsive {
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, failure.Reason, "Pod %s: %s", failure.Pod, failure.Message)
	}
}

// replaces reports whether a failure should take the place of the recorded one. The newer one wins, except that the
// reason why the latest version does not load outranks any other. The pod that showed that reason is soon deleted, so
// it could not be recorded again.
func (o *observation) replaces(failure, recorded *v1.Failure) bool {
	if recorded == nil {
		return true
	}
	if recorded.Version == failure.Version && !failure.Time.After(recorded.Time.Time) {
		return false
	}
	rank := func(f *v1.Failure) int {
		if f.Unresolved && o.isLatest(f.Version) {
			return 1
		}
		return 0
	}
	return cmp.Or(rank(failure)-rank(recorded), failure.Time.Compare(recorded.Time.Time)) > 0
}

func (o *observation) failureOf(pod *corev1.Pod) *v1.Failure {
	if failure := podstatus.FailureOf(pod); failure != nil {
		return failure
	}
	failure, left := podstatus.Overdue(pod, o.Limits.StartTimeout.Duration, o.Now)
	o.expiresIn(left)
	return cmp.Or(failure, podstatus.PastCrashOf(pod))
}

// redact removes Secret values from the text that users' code wrote. The Secret values of an earlier version are no
// longer known, so for such a version the text is dropped altogether.
func (o *observation) redact(failure *v1.Failure) *v1.Failure {
	for _, r := range []*executor.Runnable{o.Latest, o.Fallback} {
		if r != nil && r.Digest == failure.Version {
			failure.Message, failure.Log = r.Redact(failure.Message), r.Redact(failure.Log)
			if r.MayDiffer && failure.Reason == v1.ReasonCrashed {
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

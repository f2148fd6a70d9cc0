package rollout

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Promote releases the candidate of a function's gradual release. Unless force is set, it refuses one that has failed.
func (w Writer) Promote(ctx context.Context, name string, force bool) (*v1.Function, error) {
	seen, err := w.Function(ctx, name)
	if err != nil {
		return nil, err
	}
	record, describe := seen.Status.Rollout, w.Scope.Command("stoke describe", name)
	switch condition := seen.Status.GetCondition(v1.FunctionConditionRolloutReady); {
	case seen.Status.ObservedGeneration != seen.Generation:
		return nil, fmt.Errorf("%s has just been changed, so it is not certain which revision this would release; try again, or see %s", name, describe)
	case !record.HasCandidate():
		return nil, fmt.Errorf("%s has no revision that is waiting to be released; start a gradual release with %s", name, w.Scope.Command("stoke deploy --canary 10"))
	case !record.IsUndecided():
		return seen, nil
	case condition.IsFalse() && !force:
		return nil, fmt.Errorf("the revision %s has failed: %s; mend that and deploy again, or release it all the same with --force", record.To, condition.Message)
	}
	w.Progress.Printf("Releasing the revision %s of %s", record.To, name)
	written, _, err := w.putFunction(ctx, name, nil, func(fn *v1.Function) error {
		// A deploy in between would otherwise have its new code released untried.
		if fn.UID != seen.UID || fn.Generation != seen.Generation || fn.Status.LatestRevision != record.To {
			return fmt.Errorf("someone else has changed %s meanwhile; see %s", name, describe)
		}
		fn.Spec.Rollout = nil
		return nil
	})
	return written, err
}

// RetryRollout has a gradual release that failed a step start again, if edited has the very spec that failed. It reports
// whether it did so.
func RetryRollout(existing, edited *v1.Function, now time.Time) bool {
	if record := existing.Status.Rollout; record == nil || record.Phase != v1.RolloutFailed || !isSameSpec(existing, edited) {
		return false
	}
	metav1.SetMetaDataAnnotation(&edited.ObjectMeta, stoke.RestartedAtAnnotationKey, now.UTC().Format(time.RFC3339Nano))
	return true
}

// isRetryUnseen reports whether the status still shows the failure that RetryRollout has dealt with. An annotation does not
// change the generation, so the status looks current.
func isRetryUnseen(fn *v1.Function) bool {
	record := fn.Status.Rollout
	return record != nil && record.Failure != nil && record.Failure.RestartedAt != fn.Annotations[stoke.RestartedAtAnnotationKey]
}

// LastFailure returns the last failure of a pod of the function, or of its candidate if that is newer.
func LastFailure(fn *v1.Function) *v1.Failure {
	own := fn.Status.LastFailure
	if record := fn.Status.Rollout; record.HasCandidate() {
		if failure := record.Candidate.LastFailure; failure != nil && (own == nil || failure.Unresolved || !failure.Time.Before(&own.Time)) {
			return failure
		}
	}
	return own
}

// DescribeStep gives the candidate's figures since it got its share.
func DescribeStep(step *v1.CanaryStep) string {
	if step == nil || step.Requests == 0 {
		return "no calls counted yet"
	}
	text := fmt.Sprintf("%d calls, %d failed", step.Requests, step.Errors)
	if step.P99 != "" {
		text += fmt.Sprintf(", p99 %s", step.P99)
	}
	return text
}

// stepProgress returns the progress message of a rollout that advances by itself, and how long its current step must last.
func stepProgress(fn *v1.Function) (news string, interval time.Duration) {
	record := fn.Status.Rollout
	if fn.Status.ObservedGeneration != fn.Generation || fn.Spec.Rollout == nil || record == nil || record.Phase != v1.RolloutProgressing {
		return "", 0
	}
	news = fmt.Sprintf("%3d%% to %s: %s", record.Percent, record.To, DescribeStep(record.CurrentStep))
	criteria := fn.Spec.Rollout.WithDefaults()
	if fn.Status.GetCondition(v1.FunctionConditionRolloutReady).GetReason() == v1.ReasonAwaitingRequests {
		news += fmt.Sprintf("; the step waits until there are %d", *criteria.MinRequests)
	}
	return news, criteria.Interval.Or(0)
}

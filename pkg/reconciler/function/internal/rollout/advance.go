package rollout

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"knative.dev/pkg/apis"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/judge"
)

// minEndingTime is how long gateways get to see that the candidate has no share, and to report its remaining calls.
const minEndingTime = 2 * time.Second

// The reasons of events.
const (
	eventStepStarted = "StepStarted"
	eventWithdrawn   = "Withdrawn"
	eventRolledBack  = "RolledBack"
	eventReleased    = "Released"
)

// Track is what a pass has found out about one of the function's tracks.
type Track struct {
	// IsReady says that only the track's latest version serves. CanAnswer says that calls get an answer from its revision.
	IsReady, CanAnswer bool

	// LoadFailure says why the track's version does not load. It is empty if no such failure is known.
	LoadFailure string
}

// Facts are all that Advance depends on, besides the Function.
type Facts struct {
	Main, Candidate Track

	// CandidateReady is the Ready condition that the candidate would have as a Function of its own.
	CandidateReady *apis.Condition

	// Step is what the gateways have counted in the current step, if there is one.
	Step judge.Evidence

	// CandidateRequests is the number of the candidate's calls that are waiting or in flight. None waits for longer than
	// StartTimeout.
	CandidateRequests int32
	StartTimeout      time.Duration

	Now time.Time
}

// Event is a Kubernetes event that reports a change of the rollout. It should be recorded once the status is stored.
type Event struct{ Type, Reason, Message string }

// Advance moves the rollout forward, and sets the condition RolloutReady. The Function's status must have a rollout.
func Advance(fn *v1.Function, f Facts) *Event {
	a := advance{Facts: f, fn: fn, status: &fn.Status, record: fn.Status.Rollout}
	if a.record.IsUndecided() && !fn.Spec.Rollout.IsGradual() {
		// Begin has not seen this spec, because its revision could not be stored. Whether it promotes the candidate or
		// replaces it is not known yet.
		if a.record.Phase != v1.RolloutFailed {
			a.record.MarkPending()
		}
		a.markCandidateNotReady()
		return nil
	}
	switch a.record.Phase {
	case v1.RolloutEnding:
		a.end()
		return nil
	case v1.RolloutPromoting:
		return a.promote()
	case v1.RolloutFailed:
		if failure := a.record.Failure; failure != nil && a.isSameAttempt(failure) {
			a.status.MarkRolloutFailed(failure.Reason, failure.Message)
			return nil
		}
		a.record.MarkPending()
		return a.start()
	case v1.RolloutPending:
		return a.start()
	default:
		return a.serve()
	}
}

// ValidFor returns how soon Advance must be called again even if no object changes, or 0 if it need not be.
func ValidFor(record *v1.RolloutStatus) time.Duration {
	switch {
	case record == nil:
		return 0
	case record.Phase == v1.RolloutProgressing || record.Phase == v1.RolloutEnding:
		return judge.Interval
	case record.Phase == v1.RolloutHolding:
		return judge.RecordInterval
	default:
		return 0
	}
}

// advance is one call of Advance.
type advance struct {
	Facts
	fn     *v1.Function
	status *v1.FunctionStatus
	record *v1.RolloutStatus
}

// start gives the candidate its first share once it is ready. By then the pods of any earlier candidate have gone.
func (a advance) start() *Event {
	if !a.Candidate.IsReady || !a.CandidateReady.IsTrue() {
		a.markCandidateNotReady()
		return nil
	}
	if percent := a.fn.Spec.Rollout.Percent; percent != nil {
		return a.startHold(*percent)
	}
	return a.startStep(*a.fn.Spec.Rollout.Step, "")
}

func (a advance) markCandidateNotReady() {
	if ready := a.CandidateReady; ready.IsFalse() {
		a.status.MarkRolloutFailed(ready.Reason, ready.Message)
	} else {
		a.status.MarkRolloutPending(v1.ReasonPending, fmt.Sprintf("revision %q gets its share once a pod serves it", a.record.To))
	}
}

// serve looks after a candidate that has a share.
func (a advance) serve() *Event {
	spec := a.fn.Spec.Rollout
	// A step is failed by a version that does not load. A Secret that is missing for a moment fails nothing, and if the main
	// track cannot answer either, calls would gain nothing by going there.
	isJudgedDown := spec.Step != nil && a.Candidate.LoadFailure != ""
	switch {
	case a.record.CurrentStep == nil || !a.Candidate.CanAnswer && a.Main.CanAnswer && !isJudgedDown:
		a.record.MarkPending()
		a.markCandidateNotReady()
		return &Event{corev1.EventTypeWarning, eventWithdrawn, fmt.Sprintf("Revision %q gets no calls until it can answer again", a.record.To)}
	case spec.Percent != nil && (a.record.Phase != v1.RolloutHolding || a.record.Percent != *spec.Percent):
		return a.startHold(*spec.Percent)
	case spec.Percent != nil:
		a.hold()
		return nil
	case a.record.Phase != v1.RolloutProgressing:
		return a.startStep(max(a.record.Percent, *spec.Step), "")
	default:
		return a.judgeStep()
	}
}

// startHold leaves the condition open, because gateways get the share only from the next pass.
func (a advance) startHold(percent int32) *Event {
	a.record.MarkStepStarted(v1.RolloutHolding, percent, a.Now)
	a.status.MarkRolloutPending(v1.ReasonProgressing, a.describeShare())
	return &Event{corev1.EventTypeNormal, eventStepStarted, fmt.Sprintf("Revision %q is held at %d%% of the calls", a.record.To, percent)}
}

func (a advance) hold() {
	a.recordFigures()
	if ready := a.CandidateReady; ready.IsFalse() {
		a.status.MarkRolloutFailed(ready.Reason, ready.Message)
	} else if !a.Candidate.IsReady {
		a.status.MarkRolloutPending(v1.ReasonRollingOut, fmt.Sprintf("new pods are replacing those of revision %q", a.record.To))
	} else {
		a.status.MarkRolloutReady()
	}
}

func (a advance) startStep(percent int32, lastStep string) *Event {
	a.record.MarkStepStarted(v1.RolloutProgressing, min(percent, 100), a.Now)
	a.markWaiting(judge.UnderWay(a.rules()))
	return &Event{corev1.EventTypeNormal, eventStepStarted, fmt.Sprintf("Revision %q gets %d%% of the calls%s", a.record.To, a.record.Percent, lastStep)}
}

func (a advance) judgeStep() *Event {
	// The main track need not be ready: the candidate may be the fix for whatever is wrong with it.
	a.Step.TargetsReady = a.Candidate.IsReady
	if !a.Candidate.CanAnswer {
		a.Step.Outage = a.Candidate.LoadFailure
	}
	verdict := judge.Decide(a.rules(), a.Step)
	if verdict.Decision == judge.Hold {
		a.recordFigures()
		a.markWaiting(verdict)
		return nil
	}

	a.Step.Record(a.record.CurrentStep, a.Now)
	switch {
	case verdict.Decision == judge.Fail:
		return a.fail(verdict)
	case a.record.Percent < 100:
		return a.startStep(a.record.Percent+*a.fn.Spec.Rollout.Step, ", after "+verdict.Message)
	default:
		a.record.MarkPromoting()
		a.markPromoting()
		return nil
	}
}

func (a advance) fail(verdict judge.Verdict) *Event {
	message := fmt.Sprintf("at %d%%, %s; revision %q has all the calls again", a.record.Percent, verdict.Message, a.record.From)
	a.record.MarkFailed(&v1.RolloutFailure{
		Reason:    verdict.Reason,
		Message:   message,
		Rollout:   *a.fn.Spec.Rollout.DeepCopy(),
		RetriedAt: a.fn.Annotations[stoke.RetriedAtAnnotationKey],
	})
	a.status.MarkRolloutFailed(verdict.Reason, message)
	return &Event{corev1.EventTypeWarning, eventRolledBack, fmt.Sprintf("Revision %q failed %s", a.record.To, message)}
}

func (a advance) isSameAttempt(failure *v1.RolloutFailure) bool {
	return failure.RetriedAt == a.fn.Annotations[stoke.RetriedAtAnnotationKey] && equality.Semantic.DeepEqual(&failure.Rollout, a.fn.Spec.Rollout)
}

// promote waits until the main track has replaced its pods with those of the new revision.
func (a advance) promote() *Event {
	if a.Main.IsReady && a.Main.CanAnswer {
		a.record.MarkEnding(a.Now)
		a.status.MarkRolloutReady()
		return &Event{corev1.EventTypeNormal, eventReleased, fmt.Sprintf("Revision %q gets all the calls", a.record.To)}
	}
	if !a.Candidate.CanAnswer {
		a.record.Percent = 0
	}
	a.markPromoting()
	return nil
}

func (a advance) markPromoting() {
	a.status.MarkRolloutPending(v1.ReasonPromoting, fmt.Sprintf("pods of revision %q are replacing those of %q", a.record.To, a.record.From))
}

// end removes the record, and with it the candidate, once no call can be waiting for one of its pods. Gateways refuse the
// calls that wait for a service when it is deleted. Calls that have reached a pod finish while it drains.
func (a advance) end() {
	a.status.MarkRolloutReady()
	if a.record.EndTime != nil {
		if age := a.Now.Sub(a.record.EndTime.Time); age < minEndingTime || a.CandidateRequests > 0 && age < minEndingTime+a.StartTimeout {
			return
		}
	}
	a.status.Rollout = nil
}

func (a advance) rules() judge.Rules {
	return judge.Rules{StepCriteria: a.fn.Spec.Rollout.WithDefaults(), Subject: a.record.To}
}

// recordFigures writes a step's first figures at once, so that even a short step shows some.
func (a advance) recordFigures() {
	if step := a.record.CurrentStep; a.Step.Complete && (step.Requests == 0 && a.Step.HasRequests() || a.Now.Sub(step.UpdateTime.Time) >= judge.RecordInterval) {
		a.Step.Record(step, a.Now)
	}
}

func (a advance) markWaiting(verdict judge.Verdict) {
	a.status.MarkRolloutPending(verdict.Reason, fmt.Sprintf("at %d%%, %s", a.record.Percent, verdict.Message))
}

func (a advance) describeShare() string {
	return fmt.Sprintf("gateways are giving revision %q %d%% of the calls", a.record.To, a.record.Percent)
}

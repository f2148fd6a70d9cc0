// Package judge decides whether a step of a gradual release has passed or failed, from the gateways' counts of its calls.
package judge

import (
	"fmt"
	"math"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

const (
	// maxSlowPercent is the share of calls that may exceed maxLatency, which is a limit on the 99th percentile.
	maxSlowPercent = 1

	// clearDeviations is how many standard deviations over its limit a count must be to fail a step before its interval
	// has passed. It is high because a step is judged many times, and each time is another chance of a false alarm.
	clearDeviations = 4
)

// Rules are what a step is judged by.
type Rules struct {
	// StepCriteria must have their defaults filled in.
	v1.StepCriteria

	// Subject names the target or revision on trial, for messages.
	Subject string
}

// Evidence is all that decides a step.
type Evidence struct {
	Figures
	Age time.Duration

	// Complete is false while some gateway's counts may be missing from the figures.
	Complete     bool
	TargetsReady bool

	// Outage says why the new target cannot answer at all. It is empty if no such reason is known.
	Outage string
}

// Decision is what becomes of a step.
type Decision string

// The decisions. A step that is held goes on until it passes or fails.
const (
	Hold Decision = "hold"
	Pass Decision = "pass"
	Fail Decision = "fail"
)

// Verdict is a Decision with its explanation. The message of a Hold contains no counts, because every request would then
// change the status.
type Verdict struct {
	Decision        Decision
	Reason, Message string
}

// Decide judges a step.
func Decide(rules Rules, e Evidence) Verdict {
	isDue := e.Complete && e.Age >= rules.Interval.Or(0)
	breaks := func(bad, total int64, percent int32) bool {
		return total >= int64(*rules.MinRequests) && exceeds(bad, total, percent) && (isDue || clearlyExceeds(bad, total, percent))
	}
	switch {
	case breaks(e.errors, e.requests, *rules.MaxErrorPercent):
		return Verdict{Fail, v1.ReasonTooManyErrors, fmt.Sprintf("%d of %d requests failed, and maxErrorPercent is %d", e.errors, e.requests, *rules.MaxErrorPercent)}
	case breaks(e.slow, e.timed, maxSlowPercent):
		return Verdict{Fail, v1.ReasonTooSlow, fmt.Sprintf("the p99 of %d requests was %v, and maxLatency is %s", e.timed, e.p99, rules.MaxLatency)}
	case isDue && breaks(e.errors+e.abandoned, e.requests+e.abandoned, *rules.MaxErrorPercent):
		return Verdict{Fail, v1.ReasonTooManyErrors, fmt.Sprintf("of %d requests, %d failed and %d hung until their clients left, and maxErrorPercent is %d",
			e.requests+e.abandoned, e.errors, e.abandoned, *rules.MaxErrorPercent)}
	case e.Outage != "":
		// Fail at once: calls to the target might wait for the whole startTimeout before they counted as errors.
		return Verdict{Fail, v1.ReasonTargetDown, "no pod could start: " + e.Outage}
	}

	v := passOrHold(rules, e)
	// The deadline applies only once every gateway has reported. Otherwise a new leader could mistake counts that it has
	// not received yet for a lack of progress.
	if v.Decision == Hold && e.Complete && e.Age >= rules.ProgressDeadline.Or(math.MaxInt64) {
		return Verdict{Fail, v1.ReasonProgressDeadlineExceeded, fmt.Sprintf("the step outlasted its progressDeadline of %s: %s", rules.ProgressDeadline, v.Message)}
	}
	return v
}

// passOrHold decides whether a step that has broken no limit has enough evidence to pass.
func passOrHold(rules Rules, e Evidence) Verdict {
	switch {
	case e.Age < rules.Interval.Or(0):
		return UnderWay(rules)
	case !e.Complete:
		return Verdict{Hold, v1.ReasonAwaitingGateways, "not every gateway has reported its counts for this step"}
	case !e.TargetsReady:
		return Verdict{Hold, v1.ReasonAwaitingTargets, "a target is missing or not ready"}
	case e.unanswered > 0 && exceeds(e.errors+e.unanswered, e.requests+e.unanswered, *rules.MaxErrorPercent):
		return Verdict{Hold, v1.ReasonAwaitingReplies, fmt.Sprintf("too many calls to %q have had no reply", rules.Subject)}
	case e.requests < int64(*rules.MinRequests):
		return Verdict{Hold, v1.ReasonAwaitingRequests, fmt.Sprintf("%q has had fewer than the %d requests (minRequests) that a step needs", rules.Subject, *rules.MinRequests)}
	default:
		return Verdict{Decision: Pass, Message: e.String()}
	}
}

// UnderWay is the verdict on a step whose interval has not passed yet.
func UnderWay(rules Rules) Verdict {
	return Verdict{Hold, v1.ReasonProgressing, fmt.Sprintf("the step needs %s and %d requests to %q", rules.Interval, *rules.MinRequests, rules.Subject)}
}

func exceeds(bad, total int64, percent int32) bool { return 100*bad > total*int64(percent) }

// clearlyExceeds reports whether bad is too high to be chance, for a target whose true rate is exactly the limit.
func clearlyExceeds(bad, total int64, percent int32) bool {
	rate := float64(percent) / 100
	expected := rate * float64(total)
	return float64(bad) > expected+clearDeviations*math.Sqrt(expected*(1-rate))
}

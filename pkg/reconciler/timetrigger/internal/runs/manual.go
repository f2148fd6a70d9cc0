package runs

import (
	"fmt"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// maxRequestAge is how long a request for a manual run stays valid. Without a limit, a request that had to wait for its
// target, or that came with a manifest copied from another cluster, could start a run days after anyone expected one.
const maxRequestAge = time.Hour

const interruptedMessage = "the controller was replaced during the call, so whether the target finished is not known"

// AnswerRequest lists a manual run as active if the trigger's annotation asks for one, or records why it does not. It
// returns nil if there is nothing new to answer. spare is as for ActivateDue.
//
// A request is a time so that applying an old manifest starts nothing. On the same trigger, the time is no later than one
// that has been answered. On a restored trigger, which has lost its status, it is before the creation.
func (l *Ledger) AnswerRequest(t *v1.TimeTrigger, now time.Time, spare int) *v1.RunRequest {
	l.requestedFor = time.Time{}
	requested, ok := t.RequestedTime()
	if !ok || l.status.HasAnswered(requested) {
		return nil
	}
	// Answering early would let a restored trigger be older than a request that has already run.
	if requested.After(now) {
		l.requestedFor = requested
		return nil
	}

	answer := v1.RunRequest{Time: *storedTime(requested), Refusal: l.refusalOf(t, requested, now, spare)}
	l.status.LastRequest = &answer
	if answer.Refusal == "" {
		if len(l.status.ActiveRuns) == 0 {
			l.busySince = now
		}
		l.status.ActiveRuns = append(l.status.ActiveRuns, v1.ActiveRun{ScheduledTime: answer.Time, Manual: true})
		l.markStart(&l.status.ActiveRuns[len(l.status.ActiveRuns)-1], now)
	}
	return &answer
}

func (l *Ledger) refusalOf(t *v1.TimeTrigger, requested, now time.Time, spare int) string {
	switch active := l.status.ActiveRuns; {
	case requested.Before(t.CreationTimestamp.Time):
		return "the request is older than the trigger"
	case now.Sub(requested) > maxRequestAge:
		return "the request is more than an hour old"
	case len(active) < l.room(spare):
		return ""
	case l.forbidsOverlap():
		return fmt.Sprintf("the run %s-%s has not ended, and the concurrencyPolicy is Forbid", t.Name, active[0].ID())
	default:
		return fmt.Sprintf("too many runs are under way, %d of them this trigger's", len(active))
	}
}

func (l *Ledger) markStart(run *v1.ActiveRun, now time.Time) {
	run.Target, run.StartTime = l.spec.Target.Resolved(), storedMicroTime(now)
}

// storeStart gives a manual run its startTime and target, and reports whether the stored status has them. The call must
// wait until it does, so that no later leader can take the run for one that has not been called.
func (l *Ledger) storeStart(stored *v1.TimeTriggerStatus, run *v1.ActiveRun, now time.Time) bool {
	if run.StartTime == nil || run.Target != l.spec.Target.Resolved() {
		l.markStart(run, now)
	}
	listed := findRun(stored.ActiveRuns, run)
	return listed != nil && listed.StartTime.Equal(run.StartTime)
}

// isInterrupted reports whether a run is a manual one whose call the previous leader may have made.
func (l *Ledger) isInterrupted(run *v1.ActiveRun) bool { return run.Manual && l.mayHaveBeenCalled(run) }

// EndInterrupted records as failed the manual runs that the previous leader left under way, and returns them. Unlike a
// scheduled run, a manual one is not repeated: the user asked for one call, and can ask again. Under Forbid, the run stays
// active for the target's timeout, so that nothing overlaps it.
func (l *Ledger) EndInterrupted(now time.Time, timeout time.Duration) (ended []v1.EndedRun) {
	for _, inherited := range l.inherited {
		run := findRun(l.status.ActiveRuns, &inherited)
		if run == nil || !l.isInterrupted(run) || l.forbidsOverlap() && l.holdBack(run, now, timeout) {
			continue
		}
		outcome := v1.EndedRun{ScheduledTime: run.ScheduledTime, Manual: true, Target: run.Target, Result: v1.RunFailed, Attempts: 1, Message: interruptedMessage}
		l.end(outcome, run.StartTime.Time, now)
		ended = append(ended, outcome)
	}
	return ended
}

// HandOver prepares the status for the next leader, which is to make the manual runs that this one has not yet called.
func (l *Ledger) HandOver() {
	for i := range l.status.ActiveRuns {
		if run := &l.status.ActiveRuns[i]; run.Manual && !l.isCalling(run) && !l.isInterrupted(run) {
			run.StartTime = nil
		}
	}
}

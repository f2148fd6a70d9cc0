// Package runs decides which of a TimeTrigger's runs start, and delivers them.
//
// A status divides all runs in two at its nextRunTime: each earlier one has ended, was skipped, or is listed
// as active. So whichever status was stored last, no run is lost by going on from it.
package runs

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

const (
	// maxActive bounds a trigger's calls, and the size of its status.
	maxActive = 100

	// shortRun is how long a run may go unrecorded. One that ends sooner costs one write, not two.
	shortRun = 2 * time.Second

	// retakeInterval is how often a run that waits for other triggers' calls looks for room.
	retakeInterval = time.Second
)

// Ledger is how far one trigger's runs have got. It is ahead of the stored status, so a stale cache cannot
// repeat a run. It reads no clock and makes no call, and is not safe for concurrent use.
type Ledger struct {
	status    v1.TimeTriggerStatus
	spec      v1.TimeTriggerSpec
	timetable v1.Timetable

	// calls has the start of each call that is under way, by its run's Unix time.
	calls map[int64]time.Time

	// inherited has the runs that another leader left active, at resumedAt.
	inherited []v1.ActiveRun
	resumedAt time.Time

	// busySince is when the trigger last had nothing active. Runs due by then were missed, and overlap none.
	busySince time.Time
}

// Resume goes on from a stored status.
func Resume(stored *v1.TimeTriggerStatus, now time.Time) *Ledger {
	l := &Ledger{status: *stored.DeepCopy(), calls: map[int64]time.Time{}, inherited: stored.ActiveRuns, resumedAt: now}
	if l.timetable, _ = (&v1.TimeTriggerSpec{Schedule: stored.Schedule}).Timetable(); l.timetable == nil || stored.NextRunTime == nil {
		l.timetable, l.status.Schedule, l.status.NextRunTime = nil, "", nil
	}
	if len(stored.ActiveRuns) > 0 {
		l.busySince = now
	}
	return l
}

// Status returns a copy of the status that is to be stored.
func (l *Ledger) Status() *v1.TimeTriggerStatus { return l.status.DeepCopy() }

// SkippedRuns returns how many were ever skipped.
func (l *Ledger) SkippedRuns() int64 { return l.status.SkippedRuns }

// Observe records the conditions and the generation that they are about.
func (l *Ledger) Observe(status duckv1.Status) { l.status.Status = status }

// Follow puts a valid spec in force. A changed schedule starts from now.
func (l *Ledger) Follow(t *v1.TimeTrigger, now time.Time) {
	l.spec = t.Spec
	timetable, err := t.Spec.Timetable()
	if err != nil || t.Spec.Suspend {
		l.Stop(now)
		return
	}
	if timetable.String() == l.status.Schedule {
		return
	}
	l.Stop(now)
	l.timetable, l.status.Schedule = timetable, timetable.String()
	if l.status.ObservedGeneration > 0 {
		l.moveTo(timetable.Next(now))
		return
	}
	// It may have been made while no controller ran. If it was edited too, nothing says when.
	l.moveTo(timetable.Next(t.CreationTimestamp.Time))
	if t.Generation > 1 {
		l.skipUpTo(now, v1.SkipScheduleChanged)
	}
}

// Stop drops the schedule. Runs that have started go on.
func (l *Ledger) Stop(now time.Time) {
	l.skipUnstarted(now, v1.SkipScheduleChanged)
	l.skipUpTo(now, v1.SkipScheduleChanged)
	l.timetable, l.status.Schedule, l.status.NextRunTime = nil, "", nil
}

// Take makes active the due runs that the policies select, and skips the others. Those for which there is no
// room wait. A trigger always has room for one, whatever is spare, so that none can starve another.
func (l *Ledger) Take(now time.Time, spare int) {
	if deadline := l.spec.StartingDeadline.Or(0); deadline > 0 {
		l.skipUnstarted(now.Add(-deadline), v1.SkipPastDeadline)
	}
	room := max(1, min(maxActive, len(l.status.ActiveRuns)+spare))
	if l.forbids() {
		room = 1
	}
	if len(l.status.ActiveRuns) < room {
		l.skipLate(now)
	}
	for l.isDue(now) && len(l.status.ActiveRuns) < room {
		run := l.status.NextRunTime
		if run.After(l.busySince) {
			l.busySince = now
		}
		l.status.ActiveRuns = append(l.status.ActiveRuns, v1.ActiveRun{ScheduledTime: *run})
		l.moveTo(l.timetable.Next(run.Time))
	}
	l.skipOverlapping(now)
}

// Start returns the active runs to call now, each only once. End must follow for each.
func (l *Ledger) Start(stored *v1.TimeTriggerStatus, now time.Time, timeout time.Duration) (runs []time.Time) {
	for i := range l.status.ActiveRuns {
		run := &l.status.ActiveRuns[i]
		if _, started := l.calls[run.ScheduledTime.Unix()]; started {
			continue
		}
		if l.forbids() {
			// Cutting the last leader's call need not have stopped the target. A repeatTime that was still
			// to come shows that no call was under way.
			if lists(l.inherited, run) && (run.RepeatTime == nil || !run.RepeatTime.After(l.resumedAt)) {
				run.RepeatTime = stamp(l.resumedAt.Add(timeout + time.Second))
			}
			// The next leader can wait only for a run that it knows of.
			if len(l.calls) > 0 || !lists(stored.ActiveRuns, run) || run.RepeatTime != nil && run.RepeatTime.After(now) {
				continue
			}
		}
		l.calls[run.ScheduledTime.Unix()] = now
		runs = append(runs, run.ScheduledTime.Time)
	}
	return runs
}

// End records the outcome of a run that was started.
func (l *Ledger) End(run v1.EndedRun, now time.Time) {
	l.skipOverlapping(now)
	delete(l.calls, run.ScheduledTime.Unix())
	l.status.ActiveRuns = slices.DeleteFunc(l.status.ActiveRuns, func(active v1.ActiveRun) bool { return active.ScheduledTime.Equal(&run.ScheduledTime) })
	run.EndTime = *stamp(now)
	l.status.LastRun = &run
	if run.Result == v1.RunSucceeded {
		l.status.LastSuccessTime = stamp(now)
	}
}

// Calls returns how many runs have been started here and have not ended.
func (l *Ledger) Calls() int { return len(l.calls) }

// NeedsStoring reports whether the status has news. Runs that have only just started are none if the next
// leader would make them up anyway.
func (l *Ledger) NeedsStoring(stored *v1.TimeTriggerStatus, now time.Time) bool {
	news := l.status
	if !l.forbids() && l.spec.MissedRuns != v1.MissedRunsSkip && l.spec.StartingDeadline == "" {
		for i, run := range slices.Backward(l.status.ActiveRuns) {
			if lists(stored.ActiveRuns, &run) || now.Sub(l.calls[run.ScheduledTime.Unix()]) >= shortRun {
				break
			}
			news.ActiveRuns, news.NextRunTime = news.ActiveRuns[:i], &run.ScheduledTime
		}
	}
	return !equality.Semantic.DeepEqual(&news, stored)
}

// Idle returns for how long, up to limit, the passing of time changes nothing.
func (l *Ledger) Idle(now time.Time, limit time.Duration) time.Duration {
	wake := func(at time.Time) {
		if at.After(now) {
			limit = min(limit, at.Sub(now))
		}
	}
	if l.timetable != nil {
		wake(l.status.NextRunTime.Time)
	}
	for _, run := range l.status.ActiveRuns {
		if run.RepeatTime != nil {
			wake(run.RepeatTime.Time)
		}
	}
	for _, started := range l.calls {
		wake(started.Add(shortRun))
	}
	if l.isDue(now) && len(l.calls) > 0 {
		wake(now.Add(retakeInterval))
	}
	return limit
}

func (l *Ledger) forbids() bool { return l.spec.ConcurrencyPolicy == v1.ConcurrencyForbid }

func (l *Ledger) isDue(now time.Time) bool {
	return l.timetable != nil && !l.status.NextRunTime.After(now)
}

func (l *Ledger) moveTo(next time.Time) { l.status.NextRunTime = stamp(next) }

func lists(runs []v1.ActiveRun, run *v1.ActiveRun) bool {
	return slices.ContainsFunc(runs, func(other v1.ActiveRun) bool { return other.ScheduledTime.Equal(&run.ScheduledTime) })
}

// stamp returns a time as the API server stores it.
func stamp(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second).UTC()} }

// Package runs decides which of a TimeTrigger's runs start, and delivers them.
//
// A status accounts for every run before its nextRunTime: each has ended, was skipped, or is listed as active. A new
// leader therefore loses no run, whichever status was stored last.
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
	// maxActive limits a trigger's active runs, and with them its concurrent calls and the size of its status.
	maxActive = 100

	// shortRun is how long a started run may be left out of the stored status. A run that ends sooner costs one status
	// write, at its end, instead of two.
	shortRun = 2 * time.Second

	// capacityRetryInterval is how often a due run is tried again while other triggers' calls use up the shared limit.
	capacityRetryInterval = time.Second
)

// Ledger is the leader's in-memory record of one trigger's runs. It is at least as new as the stored status, so a stale
// informer cache cannot cause a run to be repeated. It does not read the clock or make calls, and is not safe for
// concurrent use.
type Ledger struct {
	status    v1.TimeTriggerStatus
	spec      v1.TimeTriggerSpec
	timetable v1.Timetable

	// calls holds the start time of each call in flight. The key is the run's ID.
	calls map[string]time.Time

	// requestedFor is the time of a request for a manual run that is not yet due, or zero.
	requestedFor time.Time

	// inherited holds the runs that the previous leader left active. resumedAt is when this leader took over.
	inherited []v1.ActiveRun
	resumedAt time.Time

	// busySince is when the trigger's current series of active runs began. Runs that were already due by then are a
	// backlog of missed runs, so Forbid does not skip them as overlapping.
	busySince time.Time
}

// Resume returns a Ledger that continues from a stored status.
func Resume(stored *v1.TimeTriggerStatus, now time.Time) *Ledger {
	l := &Ledger{status: *stored.DeepCopy(), calls: map[string]time.Time{}, inherited: stored.ActiveRuns, resumedAt: now}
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

// SkippedRuns returns the total number of the trigger's runs that have been skipped.
func (l *Ledger) SkippedRuns() int64 { return l.status.SkippedRuns }

// SetConditions records the trigger's conditions and its observed generation.
func (l *Ledger) SetConditions(status duckv1.Status) { l.status.Status = status }

// ApplySpec makes the ledger follow the trigger's spec, which must be valid. A changed schedule starts from now.
func (l *Ledger) ApplySpec(t *v1.TimeTrigger, now time.Time) {
	l.spec = t.Spec
	timetable, err := t.Spec.Timetable()
	if err != nil || t.Spec.Suspend {
		l.Unschedule(now)
		return
	}
	if timetable.String() == l.status.Schedule {
		return
	}
	l.Unschedule(now)
	l.timetable, l.status.Schedule = timetable, timetable.String()
	if l.status.ObservedGeneration > 0 {
		l.setNextRun(timetable.Next(now))
		return
	}
	// This is the trigger's first pass. It may have been created while no controller ran, so its schedule starts from its
	// creation. If it has also been edited, the time of the edit is unknown, so the runs until now are skipped.
	l.setNextRun(timetable.Next(t.CreationTimestamp.Time))
	if t.Generation > 1 {
		l.skipUpTo(now, v1.SkipScheduleChanged)
	}
}

// Unschedule removes the schedule, and skips the due runs that have not started. Runs that have started continue.
func (l *Ledger) Unschedule(now time.Time) {
	l.skipUnstarted(now, v1.SkipScheduleChanged)
	l.skipUpTo(now, v1.SkipScheduleChanged)
	l.timetable, l.status.Schedule, l.status.NextRunTime = nil, "", nil
}

// ActivateDue lists due runs as active, and skips the ones that the spec's policies rule out. spare is how many more
// calls the limit that all triggers share allows; runs that do not fit stay due. A trigger may always have one active
// run, even if spare is 0 or less, so that busy triggers cannot starve it.
func (l *Ledger) ActivateDue(now time.Time, spare int) {
	if deadline := l.spec.StartingDeadline.Or(0); deadline > 0 {
		l.skipUnstarted(now.Add(-deadline), v1.SkipPastDeadline)
	}
	room := l.room(spare)
	if len(l.status.ActiveRuns) < room {
		l.skipLate(now)
	}
	for l.isDue(now) && len(l.status.ActiveRuns) < room {
		run := l.status.NextRunTime
		if run.After(l.busySince) {
			l.busySince = now
		}
		l.status.ActiveRuns = append(l.status.ActiveRuns, v1.ActiveRun{ScheduledTime: *run, Target: l.spec.Target.Resolved(), StartTime: storedMicroTime(now)})
		l.setNextRun(l.timetable.Next(run.Time))
	}
	l.skipOverlapping(now)
}

// room returns how many active runs the trigger may have.
func (l *Ledger) room(spare int) int {
	if l.forbidsOverlap() {
		return 1
	}
	return max(1, min(maxActive, len(l.status.ActiveRuns)+spare))
}

// StartCalls returns the active runs that should be called now. It returns each run only once, and the caller must call
// End for each. timeout is the target's timeout for one call.
func (l *Ledger) StartCalls(stored *v1.TimeTriggerStatus, now time.Time, timeout time.Duration) (runs []v1.ActiveRun) {
	for i := range l.status.ActiveRuns {
		run := &l.status.ActiveRuns[i]
		if l.isCalling(run) || l.isInterrupted(run) {
			continue
		}
		// Under Forbid, a run starts only once the stored status lists it. Otherwise, after a crash, the next leader would
		// not know that it has to wait for the run.
		if l.forbidsOverlap() && (l.holdBack(run, now, timeout) || len(l.calls) > 0 || !containsRun(stored.ActiveRuns, run)) {
			continue
		}
		if run.Manual && !l.storeStart(stored, run, now) {
			continue
		}
		l.calls[run.ID()] = now
		runs = append(runs, *run)
	}
	return runs
}

// holdBack reports whether the target may still be working on the previous leader's call for a run, even though that call
// was cancelled. It sets the run's repeatTime to the end of the target's timeout. If the repeatTime was still in the future
// when this leader took over, the previous leader was itself waiting and had made no call, so that time is kept.
func (l *Ledger) holdBack(run *v1.ActiveRun, now time.Time, timeout time.Duration) bool {
	if l.mayHaveBeenCalled(run) && (run.RepeatTime == nil || !run.RepeatTime.After(l.resumedAt)) {
		run.RepeatTime = storedTime(l.resumedAt.Add(timeout + time.Second))
	}
	return run.RepeatTime != nil && run.RepeatTime.After(now)
}

// mayHaveBeenCalled reports whether the previous leader may have made the call for a run.
func (l *Ledger) mayHaveBeenCalled(run *v1.ActiveRun) bool {
	inherited := findRun(l.inherited, run)
	return inherited != nil && (!inherited.Manual || inherited.StartTime != nil)
}

// End records the outcome of a run that was started.
func (l *Ledger) End(run v1.EndedRun, now time.Time) { l.end(run, l.calls[run.ID()], now) }

func (l *Ledger) end(run v1.EndedRun, started, now time.Time) {
	l.skipOverlapping(now)
	delete(l.calls, run.ID())
	l.status.ActiveRuns = slices.DeleteFunc(l.status.ActiveRuns, func(active v1.ActiveRun) bool { return active.ID() == run.ID() })
	run.StartTime, run.EndTime = storedMicroTime(started), *storedTime(now)
	// A run that another node started may seem to end before it began.
	run.Duration.Duration = max(0, now.Sub(started).Truncate(time.Microsecond))
	l.status.RecentRuns = addToHistory(l.status.EndedRuns(), run)
	l.status.LastRun = &run
	if run.Result == v1.RunSucceeded {
		l.status.LastSuccessTime = storedTime(now)
	}
}

// CallsInFlight returns how many runs this leader has started that have not ended.
func (l *Ledger) CallsInFlight() int { return len(l.calls) }

// NeedsStoring reports whether the ledger's status differs from the stored status enough to be written. Runs that started
// less than shortRun ago are ignored if the spec would have the next leader make up for them as missed runs. By
// default that leader makes only the latest of those, and records the others as skipped even if they were called.
func (l *Ledger) NeedsStoring(stored *v1.TimeTriggerStatus, now time.Time) bool {
	toStore := l.status
	if !l.forbidsOverlap() && l.spec.MissedRuns != v1.MissedRunsSkip && l.spec.StartingDeadline == "" {
		for i, run := range slices.Backward(l.status.ActiveRuns) {
			// A run that has not started has a zero start time here, so it counts as old and is stored.
			if run.Manual || containsRun(stored.ActiveRuns, &run) || now.Sub(l.calls[run.ID()]) >= shortRun {
				break
			}
			toStore.ActiveRuns, toStore.NextRunTime = toStore.ActiveRuns[:i], &run.ScheduledTime
		}
	}
	return !equality.Semantic.DeepEqual(&toStore, stored)
}

// NextPassIn returns how soon the ledger needs another pass if nothing but the time changes. The result is at most limit.
func (l *Ledger) NextPassIn(now time.Time, limit time.Duration) time.Duration {
	wake := func(at time.Time) {
		if at.After(now) {
			limit = min(limit, at.Sub(now))
		}
	}
	if l.timetable != nil {
		wake(l.status.NextRunTime.Time)
	}
	wake(l.requestedFor)
	for _, run := range l.status.ActiveRuns {
		if run.RepeatTime != nil {
			wake(run.RepeatTime.Time)
		}
	}
	for _, started := range l.calls {
		wake(started.Add(shortRun))
	}
	if l.isDue(now) && len(l.calls) > 0 {
		wake(now.Add(capacityRetryInterval))
	}
	return limit
}

func (l *Ledger) forbidsOverlap() bool { return l.spec.ConcurrencyPolicy == v1.ConcurrencyForbid }

func (l *Ledger) isDue(now time.Time) bool {
	return l.timetable != nil && !l.status.NextRunTime.After(now)
}

func (l *Ledger) setNextRun(next time.Time) { l.status.NextRunTime = storedTime(next) }

func (l *Ledger) isCalling(run *v1.ActiveRun) bool {
	_, isCalling := l.calls[run.ID()]
	return isCalling
}

// findRun returns the entry of runs that is the same run, or nil.
func findRun(runs []v1.ActiveRun, run *v1.ActiveRun) *v1.ActiveRun {
	for i := range runs {
		if runs[i].Manual == run.Manual && runs[i].ScheduledTime.Equal(&run.ScheduledTime) {
			return &runs[i]
		}
	}
	return nil
}

func containsRun(runs []v1.ActiveRun, run *v1.ActiveRun) bool { return findRun(runs, run) != nil }

// storedTime returns t as the API server stores it: in UTC and in whole seconds.
func storedTime(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second).UTC()} }

// storedMicroTime is storedTime for a field that keeps microseconds.
func storedMicroTime(t time.Time) *metav1.MicroTime {
	return &metav1.MicroTime{Time: t.Truncate(time.Microsecond).UTC()}
}

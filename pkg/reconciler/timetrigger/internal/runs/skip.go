package runs

import (
	"slices"
	"sort"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

const (
	// grace is how late a run may be before it counts as missed. It outlasts an orderly change of leader.
	grace = 10 * time.Second

	// maxBacklog is how many runs, the most recent, All makes up.
	maxBacklog = 1000
)

// skipLate applies missedRuns and startingDeadline.
func (l *Ledger) skipLate(now time.Time) {
	if !l.isDue(now) {
		return
	}
	first := l.status.NextRunTime.Time
	due, missed := l.timetable.Count(first, now), l.timetable.Count(first, now.Add(-grace))
	switch {
	case l.spec.MissedRuns == v1.MissedRunsAll:
		l.skip(due-maxBacklog, now, v1.SkipMissed)
	case missed == due && l.spec.MissedRuns == v1.MissedRunsSkip:
		l.skip(due, now, v1.SkipMissed)
	case missed > 0:
		// Even those within the grace go: an outage must not end in a burst.
		l.skip(due-1, now, v1.SkipMissed)
	}
	if deadline := l.spec.StartingDeadline.Or(0); deadline > 0 {
		l.skipUpTo(now.Add(-deadline), v1.SkipPastDeadline)
	}
}

// skipOverlapping applies Forbid. Runs that were missed are not skipped, but take their turns.
func (l *Ledger) skipOverlapping(now time.Time) {
	if l.forbids() && len(l.status.ActiveRuns) > 0 && !l.isDue(l.busySince) {
		l.skipUpTo(now, v1.SkipOverlap)
	}
}

// skipUnstarted takes back the run that Forbid holds for its write, if it was due by until. One that another
// leader left may have been started.
func (l *Ledger) skipUnstarted(until time.Time, reason v1.SkipReason) {
	l.status.ActiveRuns = slices.DeleteFunc(l.status.ActiveRuns, func(run v1.ActiveRun) bool {
		if _, started := l.calls[run.ScheduledTime.Unix()]; started || lists(l.inherited, &run) || run.ScheduledTime.After(until) {
			return false
		}
		l.count(v1.SkippedSpan{Reason: reason, Count: 1, FirstTime: run.ScheduledTime, LastTime: run.ScheduledTime})
		return true
	})
}

func (l *Ledger) skipUpTo(until time.Time, reason v1.SkipReason) {
	if l.isDue(until) {
		l.skip(l.timetable.Count(l.status.NextRunTime.Time, until), until, reason)
	}
}

// skip passes over the next count runs, which are all due by until.
func (l *Ledger) skip(count int64, until time.Time, reason v1.SkipReason) {
	if count <= 0 {
		return
	}
	first := l.status.NextRunTime.Time
	after := func(seconds int) time.Time { return first.Add(time.Duration(seconds) * time.Second) }
	last := after(sort.Search(int(until.Sub(first)/time.Second), func(seconds int) bool { return l.timetable.Count(first, after(seconds)) >= count }))

	l.count(v1.SkippedSpan{Reason: reason, Count: count, FirstTime: *stamp(first), LastTime: *stamp(last)})
	l.moveTo(l.timetable.Next(last))
}

// count records skipped runs, as part of the last series if they continue it.
func (l *Ledger) count(span v1.SkippedSpan) {
	l.status.SkippedRuns += span.Count
	if before := l.status.LastSkipped; before != nil && before.Reason == span.Reason && l.timetable.Next(before.LastTime.Time).Equal(span.FirstTime.Time) {
		span.Count, span.FirstTime = span.Count+before.Count, before.FirstTime
	}
	l.status.LastSkipped = &span
}

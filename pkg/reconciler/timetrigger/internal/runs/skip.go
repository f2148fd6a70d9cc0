package runs

import (
	"slices"
	"sort"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

const (
	// missedAfter is how late a run may be before it counts as missed. It is longer than an orderly change of leader
	// takes, so such a change causes no missed runs.
	missedAfter = 10 * time.Second

	// maxBacklog is how many missed runs are still made under missedRuns: All. Older ones are skipped.
	maxBacklog = 1000
)

// skipLate skips the due runs that the spec's missedRuns and startingDeadline rule out.
func (l *Ledger) skipLate(now time.Time) {
	if !l.isDue(now) {
		return
	}
	first := l.status.NextRunTime.Time
	due, missed := l.timetable.Count(first, now), l.timetable.Count(first, now.Add(-missedAfter))
	switch {
	case l.spec.MissedRuns == v1.MissedRunsAll:
		l.skip(due-maxBacklog, now, v1.SkipMissed)
	case missed == due && l.spec.MissedRuns == v1.MissedRunsSkip:
		l.skip(due, now, v1.SkipMissed)
	case missed > 0:
		// This is the default policy, and also Skip when the latest run is on time. Keep only that run. Runs that are less
		// than missedAfter late are skipped too, so that an outage does not end in a burst of calls.
		l.skip(due-1, now, v1.SkipMissed)
	}
	if deadline := l.spec.StartingDeadline.Or(0); deadline > 0 {
		l.skipUpTo(now.Add(-deadline), v1.SkipPastDeadline)
	}
}

// skipOverlapping applies concurrencyPolicy: Forbid, by skipping the runs that came due while another was active. It
// skips nothing while there is a backlog of runs that were due by busySince: those run one after another.
func (l *Ledger) skipOverlapping(now time.Time) {
	if l.forbidsOverlap() && len(l.status.ActiveRuns) > 0 && !l.isDue(l.busySince) {
		l.skipUpTo(now, v1.SkipOverlap)
	}
}

// skipUnstarted skips the active runs that were due by until and have not been started. Under Forbid, a run is in that
// state while it waits for the status write that lists it. Runs inherited from another leader are kept, because that
// leader may have started them. So are manual runs, which depend on neither the schedule nor its deadline.
func (l *Ledger) skipUnstarted(until time.Time, reason v1.SkipReason) {
	l.status.ActiveRuns = slices.DeleteFunc(l.status.ActiveRuns, func(run v1.ActiveRun) bool {
		if run.Manual || l.isCalling(&run) || containsRun(l.inherited, &run) || run.ScheduledTime.After(until) {
			return false
		}
		l.recordSkipped(v1.SkippedSpan{Reason: reason, Count: 1, FirstTime: run.ScheduledTime, LastTime: run.ScheduledTime})
		return true
	})
}

// skipUpTo skips every run from nextRunTime up to and including until.
func (l *Ledger) skipUpTo(until time.Time, reason v1.SkipReason) {
	if l.isDue(until) {
		l.skip(l.timetable.Count(l.status.NextRunTime.Time, until), until, reason)
	}
}

// skip records the next count runs as skipped, and moves nextRunTime past them. They must all be due by until.
func (l *Ledger) skip(count int64, until time.Time, reason v1.SkipReason) {
	if count <= 0 {
		return
	}
	first := l.status.NextRunTime.Time
	after := func(seconds int) time.Time { return first.Add(time.Duration(seconds) * time.Second) }
	// A binary search finds the time of the last of these runs, since there may be too many to step through.
	last := after(sort.Search(int(until.Sub(first)/time.Second), func(seconds int) bool { return l.timetable.Count(first, after(seconds)) >= count }))

	l.recordSkipped(v1.SkippedSpan{Reason: reason, Count: count, FirstTime: *storedTime(first), LastTime: *storedTime(last)})
	l.setNextRun(l.timetable.Next(last))
}

// recordSkipped adds skipped runs to the status. If they directly follow the runs in lastSkipped and have the same
// reason, the two spans are merged.
func (l *Ledger) recordSkipped(span v1.SkippedSpan) {
	l.status.SkippedRuns += span.Count
	if before := l.status.LastSkipped; before != nil && before.Reason == span.Reason && l.timetable.Next(before.LastTime.Time).Equal(span.FirstTime.Time) {
		span.Count, span.FirstTime = span.Count+before.Count, before.FirstTime
	}
	l.status.LastSkipped = &span
}

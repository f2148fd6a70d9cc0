package view

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/runs"
)

const runTimeLayout = time.DateTime + " MST"

// Runs writes a table with a row for each run. Times are in the zone of now.
func Runs(w io.Writer, now time.Time, list ...runs.Run) error {
	t := newTable(w)
	t.row("ID", "STARTED", "RESULT", "DURATION", "ATTEMPTS", "MESSAGE")
	for _, run := range list {
		started, length, attempts := "-", "-", "-"
		if !run.StartTime.IsZero() {
			started = run.StartTime.In(now.Location()).Format(runTimeLayout)
		}
		switch {
		case run.DurationSeconds != nil:
			length = lengthOf(run.EndTime.Sub(run.StartTime))
		case run.Result == runs.Running:
			length = max(0, now.Sub(run.StartTime)).Truncate(time.Second).String()
		}
		if run.HasEnded() {
			attempts = fmt.Sprint(run.Attempts)
		}
		t.row(run.ID, started, string(run.Result), length, attempts, cmp.Or(run.Message, "-"))
	}
	return t.Flush()
}

func lengthOf(d time.Duration) string {
	switch {
	case d < time.Second:
		return max(d, time.Millisecond).Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// ScheduleNotes returns what a table of runs does not show of a trigger: when it runs next, and why runs are missing.
func ScheduleNotes(now time.Time, t *v1.TimeTrigger) (notes []string) {
	local := func(at time.Time) string { return at.In(now.Location()).Format(runTimeLayout) }
	if skipped := t.Status.LastSkipped; skipped != nil {
		notes = append(notes, fmt.Sprintf("%s has skipped %d of its runs, most recently that of %s: %s", t.Name, t.Status.SkippedRuns, local(skipped.LastTime.Time), skipped.Reason))
	}
	if request := t.Status.LastRequest; request != nil && request.Refusal != "" && !request.Time.Before(&t.CreationTimestamp) {
		notes = append(notes, fmt.Sprintf("%s did not start the manual run of %s: %s", t.Name, local(request.Time.Time), request.Refusal))
	}
	if ready := v1.Readiness(t); ready.IsFalse() {
		notes = append(notes, fmt.Sprintf("%s is not ready: %s", t.Name, ready.Message))
	}
	if t.Spec.Suspend {
		notes = append(notes, t.Name+" is suspended")
	} else if next := t.Status.NextRunTime; next != nil && next.After(now) {
		notes = append(notes, fmt.Sprintf("%s runs next at %s, in %s", t.Name, local(next.Time), duration.HumanDuration(next.Sub(now))))
	}
	return notes
}

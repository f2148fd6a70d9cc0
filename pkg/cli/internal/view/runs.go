package view

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/cli/internal/podlogs"
	"stoke.dev/stoke/pkg/cli/internal/runs"
)

const (
	runTimeLayout = time.DateTime + " MST"

	// runLogTimeout keeps a node or a store that is down from holding up the rest of a description.
	runLogTimeout = 5 * time.Second
)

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

// RunSummary describes a run in one line.
func RunSummary(now time.Time, run *runs.Run) string {
	text := fmt.Sprintf("%s, started %s ago: %s", run.ID, duration.HumanDuration(now.Sub(run.StartTime)), run.Result)
	if run.Message != "" {
		text += ", " + run.Message
	}
	return text
}

// FailedRun is the last run of a function that did not succeed, and the end of its log.
type FailedRun struct {
	runs.Run
	Log []string
}

// lastFailedRun returns nil if none of the function's recent runs has failed. It returns the run even if its log cannot be read.
func lastFailedRun(ctx context.Context, client *kube.Client, function string, schedules []v1.TimeTrigger) (*FailedRun, error) {
	list := runs.Of(schedules...)
	i := slices.IndexFunc(list, func(run runs.Run) bool { return run.HasFailed() && kube.IsFunction(run.Target, function) })
	if i < 0 {
		return nil, nil
	}
	failed := &FailedRun{Run: list[i]}
	query, err := runs.LogQuery(&failed.Run, list)
	if err != nil {
		return failed, err
	}
	query.Tail = maxLogLines
	ctx, cancel := context.WithTimeout(ctx, runLogTimeout)
	defer cancel()
	log, err := podlogs.Read(ctx, client, query)
	for _, line := range log.Lines {
		failed.Log = append(failed.Log, line.Text)
	}
	if len(log.Lines) == 0 {
		err = cmp.Or(err, log.StoreErr)
	}
	if err != nil {
		return failed, fmt.Errorf("the log of the run %s: %w", failed.ID, err)
	}
	return failed, nil
}

// Package runs reads the runs of a function's schedules from their statuses, and starts manual ones.
package runs

import (
	"cmp"
	"slices"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// The results of a run that has not ended.
const (
	// Requested is for a manual run that the controller has yet to start.
	Requested v1.RunResult = "Requested"
	Running   v1.RunResult = "Running"
)

// Run is one run of a TimeTrigger, as the command line shows it.
type Run struct {
	// ID is unique in the namespace: the trigger's name, a hyphen and the v1.RunID.
	ID      string `json:"id"`
	Trigger string `json:"trigger"`

	// Target is what was called, which the trigger may no longer name.
	Target v1.Target `json:"target"`

	Manual        bool      `json:"manual"`
	ScheduledTime time.Time `json:"scheduledTime"`

	// StartTime and EndTime enclose all of the run's attempts. EndTime is zero until the run ends. If the status has no
	// start for the run, StartTime is the scheduled time, and EndTime is rounded up to a second.
	StartTime time.Time `json:"startTime,omitzero"`
	EndTime   time.Time `json:"endTime,omitzero"`

	// DurationSeconds is nil until the run ends, and if the status has no start for it.
	DurationSeconds *float64 `json:"durationSeconds,omitempty"`

	Result     v1.RunResult `json:"result"`
	Attempts   int32        `json:"attempts,omitempty"`
	StatusCode int32        `json:"statusCode,omitempty"`
	Message    string       `json:"message,omitempty"`
}

// HasEnded reports whether the run's result is final.
func (r *Run) HasEnded() bool { return !r.EndTime.IsZero() }

// HasFailed reports whether the run ended with any result but Succeeded.
func (r *Run) HasFailed() bool { return r.HasEnded() && r.Result != v1.RunSucceeded }

// Of returns the runs that the triggers' statuses record, newest first, including those that are requested or under way.
func Of(triggers ...v1.TimeTrigger) []Run {
	runs := []Run{}
	for i := range triggers {
		t := &triggers[i]
		if requested, isPending := pendingRequest(t); isPending {
			runs = append(runs, newRun(t, requested, true, v1.Target{}))
		}
		for _, active := range t.Status.ActiveRuns {
			runs = append(runs, fromActive(t, active))
		}
		for _, ended := range t.Status.EndedRuns() {
			runs = append(runs, fromEnded(t, ended))
		}
	}
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(cmp.Or(b.StartTime, b.ScheduledTime).Compare(cmp.Or(a.StartTime, a.ScheduledTime)), cmp.Compare(b.ID, a.ID))
	})
	return runs
}

// Find returns the run that has the ID, or nil.
func Find(runs []Run, id string) *Run {
	if i := slices.IndexFunc(runs, func(run Run) bool { return run.ID == id }); i >= 0 {
		return &runs[i]
	}
	return nil
}

// pendingRequest returns the time of a request that the controller has yet to answer. A request that is older than the
// trigger came with a restored manifest, and will start nothing.
func pendingRequest(t *v1.TimeTrigger) (time.Time, bool) {
	requested, ok := t.RequestedTime()
	return requested, ok && !t.Status.HasAnswered(requested) && !requested.Before(t.CreationTimestamp.Time)
}

func newRun(t *v1.TimeTrigger, scheduled time.Time, manual bool, called v1.Target) Run {
	return Run{
		ID:            t.Name + "-" + v1.RunID(scheduled, manual),
		Trigger:       t.Name,
		Target:        cmp.Or(called, t.Spec.Target).Resolved(),
		Manual:        manual,
		ScheduledTime: scheduled.UTC(),
		Result:        Requested,
	}
}

func fromActive(t *v1.TimeTrigger, active v1.ActiveRun) Run {
	run := newRun(t, active.ScheduledTime.Time, active.Manual, active.Target)
	switch {
	case active.StartTime != nil:
		run.Result, run.StartTime = Running, active.StartTime.UTC()
	case !active.Manual:
		run.Result, run.StartTime = Running, run.ScheduledTime
	}
	return run
}

func fromEnded(t *v1.TimeTrigger, ended v1.EndedRun) Run {
	run := newRun(t, ended.ScheduledTime.Time, ended.Manual, ended.Target)
	run.Result, run.Attempts, run.StatusCode, run.Message = ended.Result, ended.Attempts, ended.StatusCode, ended.Message
	if ended.StartTime == nil {
		run.StartTime, run.EndTime = run.ScheduledTime, ended.EndTime.UTC().Add(time.Second)
		return run
	}
	run.StartTime, run.DurationSeconds = ended.StartTime.UTC(), new(ended.Duration.Seconds())
	run.EndTime = run.StartTime.Add(ended.Duration.Duration)
	return run
}

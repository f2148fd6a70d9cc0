package v1

import (
	"strconv"
	"time"

	"stoke.dev/stoke/pkg/apis/stoke"
)

// RunID returns what tells a run from the trigger's other runs. The run's ce-id ends with it. A manual run may be due in
// the same second as a scheduled one, so it has a suffix.
func RunID(scheduled time.Time, manual bool) string {
	id := strconv.FormatInt(scheduled.Unix(), 10)
	if manual {
		id += "-manual"
	}
	return id
}

// ID returns the run's RunID.
func (r *ActiveRun) ID() string { return RunID(r.ScheduledTime.Time, r.Manual) }

// ID returns the run's RunID.
func (r *EndedRun) ID() string { return RunID(r.ScheduledTime.Time, r.Manual) }

// EndedRuns returns the ended runs that the status records, newest first. A stored status may have a lastRun and no
// recentRuns, and that run then has no target, startTime or duration.
func (s *TimeTriggerStatus) EndedRuns() []EndedRun {
	if len(s.RecentRuns) == 0 && s.LastRun != nil {
		return []EndedRun{*s.LastRun}
	}
	return s.RecentRuns
}

// RequestedTime returns the time of the annotation stoke.dev/run-at, in whole seconds. It returns false if the annotation
// is missing or malformed, or is from before 1970: a status cannot hold every such time.
func (t *TimeTrigger) RequestedTime() (time.Time, bool) {
	requested, err := time.Parse(time.RFC3339, t.Annotations[stoke.RunAtAnnotationKey])
	return requested.Truncate(time.Second).UTC(), err == nil && requested.Unix() > 0
}

// HasAnswered reports whether a request for a run at the given time, or at a later one, has been answered.
func (s *TimeTriggerStatus) HasAnswered(requested time.Time) bool {
	return s.LastRequest != nil && !requested.After(s.LastRequest.Time.Time)
}

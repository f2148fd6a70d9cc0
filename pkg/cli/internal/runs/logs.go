package runs

import (
	"fmt"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
)

// logMargin widens a run's time for its log. A line gets its time from the pod's node when the container runtime reads it,
// which may be after the reply, and that node's clock is not the controller's.
const logMargin = time.Second

// LogQuery returns the query for what a run's function printed during the run. The margin on each side ends halfway to
// any of the other runs, so that the lines of a frequent job go to one run only.
func LogQuery(run *Run, others []Run) (logapi.Query, error) {
	switch {
	case run.Target.Kind != v1.TargetKindFunction:
		return logapi.Query{}, fmt.Errorf("the run %s called the %s %s, and Stoke keeps only the logs of Functions; use kubectl logs", run.ID, run.Target.Kind, run.Target.Name)
	case run.StartTime.IsZero():
		return logapi.Query{}, fmt.Errorf("the run %s has not started yet", run.ID)
	}
	before, after := logMargin, logMargin
	for _, other := range others {
		switch {
		case other.Target != run.Target || other.StartTime.IsZero():
		case other.HasEnded() && other.EndTime.Before(run.StartTime):
			before = min(before, run.StartTime.Sub(other.EndTime)/2)
		case run.HasEnded() && other.StartTime.After(run.EndTime):
			after = min(after, other.StartTime.Sub(run.EndTime)/2)
		}
	}
	query := logapi.Query{Function: run.Target.Name, Since: run.StartTime.Add(-before)}
	if run.HasEnded() {
		query.Until = run.EndTime.Add(after)
	}
	return query, nil
}

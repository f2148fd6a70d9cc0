package runs

import v1 "stoke.dev/stoke/pkg/apis/stoke/v1"

// The history is part of every status write, so it is kept short.
const (
	keptRuns     = 10
	keptFailures = 3
)

// addToHistory returns a new history, newest first, that starts with the run. Beyond the latest runs, it keeps the latest
// failures and the latest manual run, which a frequent schedule would otherwise push out before anyone had seen them.
func addToHistory(history []v1.EndedRun, latest v1.EndedRun) (kept []v1.EndedRun) {
	failures, hasManual := 0, false
	for i, run := range append([]v1.EndedRun{latest}, history...) {
		hasFailed := run.Result != v1.RunSucceeded
		if i < keptRuns || hasFailed && failures < keptFailures || run.Manual && !hasManual {
			kept = append(kept, run)
		}
		if hasFailed {
			failures++
		}
		hasManual = hasManual || run.Manual
	}
	return kept
}

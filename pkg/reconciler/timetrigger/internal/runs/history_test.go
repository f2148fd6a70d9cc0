package runs

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// releasedStatus is in the form that the first release stores.
const releasedStatus = `{
	"observedGeneration": 1, "schedule": "@every 10s", "nextRunTime": "2026-01-01T00:00:30Z",
	"activeRuns": [{"scheduledTime": "2026-01-01T00:00:20Z"}],
	"lastRun": {"scheduledTime": "2026-01-01T00:00:10Z", "endTime": "2026-01-01T00:00:13Z", "result": "Failed", "attempts": 3}
}`

func TestHistoryContinuesFromAReleasedStatus(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@every 10s"})
	l.trigger.Status = v1.TimeTriggerStatus{}
	testutil.CheckError(t, json.Unmarshal([]byte(releasedStatus), &l.trigger.Status), "")
	l.crash(21)
	l.expect(21, 20)
	now := at(22).Add(234567891 * time.Nanosecond)
	l.End(v1.EndedRun{ScheduledTime: metav1.NewTime(at(20)), Result: v1.RunSucceeded, Attempts: 1}, now)

	const want = `[{"scheduledTime":"2026-01-01T00:00:20Z","startTime":"2026-01-01T00:00:21.001000Z","duration":"1.233567s",` +
		`"endTime":"2026-01-01T00:00:22Z","result":"Succeeded","attempts":1},` +
		`{"scheduledTime":"2026-01-01T00:00:10Z","endTime":"2026-01-01T00:00:13Z","result":"Failed","attempts":3}]`
	testutil.Check(t, "The history", want, string(testutil.Must(json.Marshal(l.Status().RecentRuns))))

	var stored v1.TimeTriggerStatus
	testutil.CheckError(t, json.Unmarshal(testutil.Must(json.Marshal(l.Status())), &stored), "")
	if l.NeedsStoring(&stored, now) {
		t.Errorf("The status differs from its stored form, so each pass would write it: %+v", stored)
	}
}

func TestHistoryKeepsFailuresAndTheLastManualRun(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var all, history []v1.EndedRun
	for second := range 500 {
		run := v1.EndedRun{ScheduledTime: metav1.NewTime(at(second)), Manual: random.IntN(30) == 0, Result: v1.RunSucceeded}
		if random.IntN(12) == 0 {
			run.Result = []v1.RunResult{v1.RunFailed, v1.RunTimedOut}[random.IntN(2)]
		}
		all, history = slices.Insert(all, 0, run), addToHistory(history, run)

		failures := slices.DeleteFunc(slices.Clone(all), func(r v1.EndedRun) bool { return r.Result == v1.RunSucceeded })
		manual := slices.DeleteFunc(slices.Clone(all), func(r v1.EndedRun) bool { return !r.Manual })
		want := slices.Concat(all[:min(10, len(all))], failures[:min(3, len(failures))], manual[:min(1, len(manual))])
		slices.SortFunc(want, func(a, b v1.EndedRun) int { return b.ScheduledTime.Compare(a.ScheduledTime.Time) })
		if want = slices.Compact(want); !slices.Equal(want, history) {
			t.Fatalf("After %d runs the history is %+v, want %+v", second+1, history, want)
		}
	}
}

package timetrigger

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/telemetry/telemetrytest"
)

func TestTriggerHasSeriesUntilItGoes(t *testing.T) {
	endpoint := telemetrytest.New(t)
	expect := func(w *rt.World, want map[string]float64) {
		if diff := cmp.Diff(want, endpoint.Scrape("stoke_timetrigger_")); diff != "" {
			w.Errorf("Series (-want, +got):\n%s", diff)
		}
	}
	due := trigger(0, status(func(s *v1.TimeTriggerStatus) { s.SkippedRuns = 7 }))
	rtesting.TableTest{{
		Name:    "a run fails, and the trigger is deleted",
		Objects: with(due),
		OtherTestData: rt.Before(func(w *rt.World) {
			w.Reconciler.(*harness).r.measure(endpoint.Meter)
			end(w, start(w), v1.RunFailed)
			expect(w, map[string]float64{
				"run_lateness_seconds":         1,
				"runs_total ns tick Failed":    1,
				"runs_total ns tick Succeeded": 0,
				"runs_total ns tick TimedOut":  0,
				"skipped_runs_total ns tick":   7,
			})
			w.Uncache(due)
		}),
		WantEvents:     []string{"Warning RunFailed A run failed at attempt 1: as told"},
		PostConditions: rt.After(func(w *rt.World) { expect(w, map[string]float64{"run_lateness_seconds": 1}) }),
	}}.Test(t, rt.Factory(key, newHarness))
}

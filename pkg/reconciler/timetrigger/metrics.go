package timetrigger

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/telemetry"
)

const resultKey attribute.Key = "stoke.timetrigger.run.result"

var results = [...]v1.RunResult{v1.RunSucceeded, v1.RunFailed, v1.RunTimedOut}

type runCount struct {
	key     types.NamespacedName
	ended   [len(results)]int64
	skipped int64
}

// runCounts copies only the counters, to hold r.mu briefly: no run can start while it is held.
func (r *reconciler) runCounts() []runCount {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := make([]runCount, 0, len(r.states))
	for key, state := range r.states {
		count := runCount{key: key, skipped: state.SkippedRuns()}
		for i, result := range results {
			count.ended[i] = state.ended[result]
		}
		counts = append(counts, count)
	}
	return counts
}

// measure registers the metrics of runs. The counters cover only the triggers that this replica leads at the moment.
func (r *reconciler) measure(meter metric.Meter) {
	r.lateness = telemetry.Durations(meter, "stoke.timetrigger.run.lateness", "Time from when a run was due to its first attempt.")
	ended := telemetry.Must(meter.Int64ObservableCounter("stoke.timetrigger.runs", metric.WithUnit("{run}"), metric.WithDescription("Runs that have ended.")))
	skipped := telemetry.Must(meter.Int64ObservableCounter("stoke.timetrigger.skipped_runs", metric.WithUnit("{run}"), metric.WithDescription("Runs that were never attempted.")))

	telemetry.Must(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, count := range r.runCounts() {
			// Counts of zero are reported too. Otherwise Prometheus would see no increase at a trigger's first failure.
			for i, result := range results {
				o.ObserveInt64(ended, count.ended[i], metric.WithAttributes(telemetry.Object(telemetry.TimeTrigger, count.key, resultKey.String(string(result)))...))
			}
			o.ObserveInt64(skipped, count.skipped, metric.WithAttributes(telemetry.Object(telemetry.TimeTrigger, count.key)...))
		}
		return nil
	}, ended, skipped))
}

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

// runCounts copies only numbers, since no run can start meanwhile.
func (r *reconciler) runCounts() []runCount {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := make([]runCount, 0, len(r.led))
	for key, led := range r.led {
		count := runCount{key: key, skipped: led.SkippedRuns()}
		for i, result := range results {
			count.ended[i] = led.ended[result]
		}
		counts = append(counts, count)
	}
	return counts
}

// measure reports on the triggers that this replica leads, for as long as it does.
func (r *reconciler) measure(meter metric.Meter) {
	r.lateness = telemetry.Durations(meter, "stoke.timetrigger.run.lateness", "Time from when a run was due to its first attempt.")
	ended := telemetry.Must(meter.Int64ObservableCounter("stoke.timetrigger.runs", metric.WithUnit("{run}"), metric.WithDescription("Runs that have ended.")))
	skipped := telemetry.Must(meter.Int64ObservableCounter("stoke.timetrigger.skipped_runs", metric.WithUnit("{run}"), metric.WithDescription("Runs that were never attempted.")))

	telemetry.Must(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, count := range r.runCounts() {
			// Zeros too, or Prometheus would see no increase at a trigger's first failure.
			for i, result := range results {
				o.ObserveInt64(ended, count.ended[i], metric.WithAttributes(telemetry.Object(telemetry.TimeTrigger, count.key, resultKey.String(string(result)))...))
			}
			o.ObserveInt64(skipped, count.skipped, metric.WithAttributes(telemetry.Object(telemetry.TimeTrigger, count.key)...))
		}
		return nil
	}, ended, skipped))
}

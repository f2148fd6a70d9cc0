package timetrigger

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/telemetry"
)

const resultKey attribute.Key = "stoke.run.result"

// measure reports on the triggers that this replica leads, for as long as it does.
func (r *reconciler) measure(meter metric.Meter) {
	r.lateness = telemetry.Durations(meter, "stoke.timetrigger.run.lateness", "Time from when a run was due to its first attempt.")
	ended := telemetry.Must(meter.Int64ObservableCounter("stoke.timetrigger.runs", metric.WithUnit("{run}"), metric.WithDescription("Runs that have ended.")))
	skipped := telemetry.Must(meter.Int64ObservableCounter("stoke.timetrigger.skipped_runs", metric.WithUnit("{run}"), metric.WithDescription("Runs that were never attempted.")))

	telemetry.Must(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		for key, led := range r.led {
			// Zeros too, or Prometheus would see no increase at a trigger's first failure.
			for _, result := range []v1.RunResult{v1.RunSucceeded, v1.RunFailed, v1.RunTimedOut} {
				o.ObserveInt64(ended, led.ended[result], metric.WithAttributes(telemetry.Object(telemetry.TimeTrigger, key, resultKey.String(string(result)))...))
			}
			o.ObserveInt64(skipped, led.Status().SkippedRuns, metric.WithAttributes(telemetry.Object(telemetry.TimeTrigger, key)...))
		}
		return nil
	}, ended, skipped))
}

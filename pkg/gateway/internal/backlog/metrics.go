package backlog

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/telemetry"
)

const stateKey attribute.Key = "stoke.call.state"

// Measure reports the counts of the last scan. Each gateway reports only the queues that it owns, so that sums are right.
func (d *Dispatcher) Measure(meter metric.Meter) {
	calls, about := metric.WithUnit("{call}"), metric.WithDescription
	backlog := telemetry.Must(meter.Int64ObservableGauge("stoke.async.backlog", calls, about("Async calls that have not ended, by state.")))
	deadLetters := telemetry.Must(meter.Int64ObservableGauge("stoke.async.dead_letters", calls, about("Async calls that have failed for good, and are kept.")))
	age := telemetry.Must(meter.Float64ObservableGauge("stoke.async.backlog.age", metric.WithUnit("s"), about("How long the oldest call that is due has waited.")))
	telemetry.Must(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		d.mu.Lock()
		all := d.counts
		d.mu.Unlock()
		for queue, counts := range all {
			ofService := metric.WithAttributes(telemetry.Object(telemetry.Service, keyOf(queue))...)
			for state, n := range map[callapi.State]int64{callapi.Delayed: counts.Delayed, callapi.Queued: counts.Queued, callapi.Running: counts.Running} {
				o.ObserveInt64(backlog, n, ofService, metric.WithAttributes(stateKey.String(string(state))))
			}
			o.ObserveInt64(deadLetters, counts.Failed, ofService)
			var waited time.Duration
			if !counts.WaitingSince.IsZero() {
				waited = time.Since(counts.WaitingSince)
			}
			o.ObserveFloat64(age, waited.Seconds(), ofService)
		}
		return nil
	}, backlog, deadLetters, age))
}

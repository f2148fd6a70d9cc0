package function

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"stoke.dev/stoke/pkg/internal/telemetry"
)

// refreshCounter counts changes that replace a function's pods, by the kind of the object that changed.
type refreshCounter struct{ counter metric.Int64Counter }

func newRefreshCounter(ctx context.Context, meter metric.Meter) refreshCounter {
	c := refreshCounter{telemetry.Must(meter.Int64Counter("stoke.function.refreshes", metric.WithUnit("{refresh}"),
		metric.WithDescription("Changes to a Secret, ConfigMap or Environment that replace a function's pods.")))}
	// Each series starts at 0, because Prometheus sees no increase in a series whose first sample is 1.
	for _, kind := range []string{"ConfigMap", "Environment", "Secret"} {
		c.add(ctx, kind, 0)
	}
	return c
}

func (c refreshCounter) add(ctx context.Context, kind string, n int64) {
	c.counter.Add(ctx, n, metric.WithAttributes(attribute.String("stoke.function.refresh.cause", kind)))
}

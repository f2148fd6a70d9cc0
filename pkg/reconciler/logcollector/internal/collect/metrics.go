package collect

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"stoke.dev/stoke/pkg/internal/telemetry"
)

// The causes of a gap in a stored log.
const (
	causeFlood   = "flood"
	causeRemoved = "removed"
	causeStore   = "store"
)

type metrics struct{ stored, gaps metric.Int64Counter }

func newMetrics(meter metric.Meter) metrics {
	return metrics{
		stored: telemetry.Must(meter.Int64Counter("stoke.log.stored", metric.WithUnit("By"), metric.WithDescription("What has been written to the store of functions' logs."))),
		gaps:   telemetry.Must(meter.Int64Counter("stoke.log.gaps", metric.WithUnit("{gap}"), metric.WithDescription("Times that lines of a pod were not stored."))),
	}
}

func (m metrics) countGap(ctx context.Context, cause string) {
	m.gaps.Add(ctx, 1, metric.WithAttributes(attribute.String("stoke.log.gap.cause", cause)))
}

package eventtrigger

import (
	"context"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/telemetry"
)

const resultKey attribute.Key = "stoke.eventtrigger.event.result"

// measure registers the metrics of the triggers that this replica leads. The controller exports them from the consumers' reports, so
// that Prometheus need not reach into tenants' namespaces.
func measure(meter metric.Meter, triggers cache.Store, consumers consumers, leads func(types.NamespacedName) bool) {
	counter := func(name, unit, description string) metric.Int64ObservableCounter {
		return telemetry.Must(meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	events := counter("stoke.eventtrigger.events", "{event}", "Events that have been finished.")
	retries := counter("stoke.eventtrigger.retries", "{retry}", "Attempts that failed, and are followed by another.")
	lag := telemetry.Must(meter.Int64ObservableGauge("stoke.eventtrigger.lag", metric.WithUnit("{message}"), metric.WithDescription("Messages that have not been acknowledged.")))
	ready := telemetry.Must(meter.Int64ObservableGauge("stoke.eventtrigger.ready", metric.WithDescription("1 if the trigger is Ready, and otherwise 0. A suspended trigger has no value.")))

	telemetry.Must(meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, obj := range triggers.List() {
			t := obj.(*v1.EventTrigger)
			key := index.KeyOf(t)
			if !leads(key) {
				continue
			}
			with := func(more ...attribute.KeyValue) metric.ObserveOption {
				return metric.WithAttributes(telemetry.Object(telemetry.EventTrigger, key, more...)...)
			}
			if !t.Spec.Suspend {
				o.ObserveInt64(ready, map[bool]int64{true: 1}[t.IsReady()], with())
			}
			if t.Status.Lag != nil {
				o.ObserveInt64(lag, *t.Status.Lag, with())
			}
			// During a handover, two pods' counts would look like one that jumps about.
			if holders := slices.Collect(maps.Values(consumers.Holders(key))); len(holders) == 1 {
				o.ObserveInt64(events, holders[0].Delivered, with(resultKey.String("Delivered")))
				o.ObserveInt64(events, holders[0].Filtered, with(resultKey.String("Filtered")))
				o.ObserveInt64(events, holders[0].DeadLetters, with(resultKey.String("DeadLetter")))
				o.ObserveInt64(retries, holders[0].Retries, with())
			}
		}
		return nil
	}, events, retries, lag, ready))
}

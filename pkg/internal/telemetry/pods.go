package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"k8s.io/apimachinery/pkg/types"
)

// PodCount is a metric with a series for each object of a kind.
type PodCount[T metav1.Object] struct {
	Name, Description string
	Kind              attribute.Key

	// Of returns false for an object that is to have no series.
	Of func(T) (int32, bool)
}

// Report registers the metric. It covers only the cached objects that this replica leads, so that a sum over all replicas
// counts each object once.
func (p PodCount[T]) Report(meter metric.Meter, objects cache.Store, leads func(types.NamespacedName) bool) {
	observe := func(_ context.Context, o metric.Int64Observer) error {
		for _, cached := range objects.List() {
			key := cache.MetaObjectToName(cached.(T)).AsNamespacedName()
			if count, ok := p.Of(cached.(T)); ok && leads(key) {
				o.Observe(int64(count), metric.WithAttributes(Object(p.Kind, key)...))
			}
		}
		return nil
	}
	Must(meter.Int64ObservableUpDownCounter(p.Name, metric.WithUnit("{pod}"), metric.WithDescription(p.Description), metric.WithInt64Callback(observe)))
}

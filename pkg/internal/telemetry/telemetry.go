// Package telemetry holds what the metrics and traces of Stoke's processes have in common.
//
// OpenTelemetry's SDK never forgets a series of a synchronous instrument. So only observable ones, which
// report what exists at each collection, may have an object's name as an attribute.
package telemetry

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/runtime"
)

const scope = "stoke.dev/stoke"

// The attributes that name Stoke's objects. A Function has the name of its ServerlessService.
const (
	Environment  attribute.Key = "stoke.environment.name"
	EventTrigger attribute.Key = "stoke.eventtrigger.name"
	Service      attribute.Key = "stoke.service.name"
	TimeTrigger  attribute.Key = "stoke.timetrigger.name"
)

// Seconds are the bounds of every histogram, from a warm call to the default startTimeout.
var Seconds = []float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120}

// Meter returns the meter that knative.dev/pkg has set up.
func Meter() metric.Meter { return otel.Meter(scope) }

// Tracer returns the tracer that knative.dev/pkg has set up.
func Tracer() trace.Tracer { return otel.Tracer(scope) }

// Object returns the attributes that identify an object of a kind, followed by more.
func Object(kind attribute.Key, key types.NamespacedName, more ...attribute.KeyValue) []attribute.KeyValue {
	return append([]attribute.KeyValue{semconv.K8SNamespaceName(key.Namespace), kind.String(key.Name)}, more...)
}

// Durations returns a histogram of seconds.
func Durations(meter metric.Meter, name, description string) metric.Float64Histogram {
	return Must(meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(Seconds...)))
}

// Must returns the result of a meter's method, and panics on an error. Those methods fail only for a programming mistake,
// such as a malformed name.
func Must[T any](made T, err error) T {
	runtime.Must(err)
	return made
}

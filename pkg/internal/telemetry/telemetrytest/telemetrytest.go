// Package telemetrytest reads metrics as Prometheus would.
package telemetrytest

import (
	"cmp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"knative.dev/pkg/injection/sharedmain"

	"stoke.dev/stoke/pkg/internal/telemetry"
)

// Endpoint has the series of its Meter and of no other.
type Endpoint struct {
	Meter    metric.Meter
	Registry *prometheus.Registry
	t        testing.TB
}

// New returns an Endpoint with the limits of Stoke's processes.
func New(t testing.TB) *Endpoint {
	registry, views := prometheus.NewRegistry(), sharedmain.OTelViews(telemetry.Prepare(t.Context()))
	reader := telemetry.Must(exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo()))
	return &Endpoint{Meter: sdk.NewMeterProvider(sdk.WithReader(reader), sdk.WithView(views...)).Meter(t.Name()), Registry: registry, t: t}
}

// Scrape returns the series whose names start with prefix. Each key is the rest of the name, followed by the label values.
// A histogram's value is its count.
func (e *Endpoint) Scrape(prefix string) map[string]float64 {
	e.t.Helper()
	families, err := e.Registry.Gather()
	if err != nil {
		e.t.Fatal("Gather() =", err)
	}
	found := map[string]float64{}
	for _, family := range families {
		if name, ok := strings.CutPrefix(family.GetName(), prefix); ok {
			for _, series := range family.GetMetric() {
				key := name
				for _, label := range series.GetLabel() {
					key += " " + label.GetValue()
				}
				found[strings.TrimSpace(key)] = cmp.Or(series.GetCounter().GetValue(), series.GetGauge().GetValue(), float64(series.GetHistogram().GetSampleCount()))
			}
		}
	}
	return found
}

package gateway

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/metric"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/telemetry"
)

// metrics measures the gateway's calls. What it knows of a service is kept in that service, and goes with it.
type metrics struct {
	services *registry
	unrouted usage

	firstByte, coldStartDuration metric.Float64Histogram

	requests, coldStarts metric.Int64ObservableCounter
	requestTime          metric.Float64ObservableCounter
	active, queued       metric.Int64ObservableUpDownCounter
}

// usage adds up the calls of one service. It holds nothing until the first.
type usage struct {
	mu         sync.Mutex
	outcomes   map[outcome]int64
	time       time.Duration
	coldStarts int64
	durations  prometheus.Histogram
}

func newMetrics(meter metric.Meter, services *registry) *metrics {
	unit, about := metric.WithUnit("{request}"), metric.WithDescription
	m := &metrics{
		services:          services,
		firstByte:         telemetry.Durations(meter, "stoke.gateway.request.time_to_first_byte", "Time until the reply starts, for all services."),
		coldStartDuration: telemetry.Durations(meter, "stoke.gateway.cold_start.duration", "The wait of a request that found no pod."),

		requests:    telemetry.Must(meter.Int64ObservableCounter("stoke.gateway.requests", unit, about("Requests, counted when the reply starts."))),
		coldStarts:  telemetry.Must(meter.Int64ObservableCounter("stoke.gateway.cold_start.requests", unit, about("Requests that found no pod, and waited."))),
		requestTime: telemetry.Must(meter.Float64ObservableCounter("stoke.gateway.request.first_byte_wait", metric.WithUnit("s"), about("Time until replies start, added up."))),
		active:      telemetry.Must(meter.Int64ObservableUpDownCounter("stoke.gateway.request.active", unit, about("Requests that a pod has."))),
		queued:      telemetry.Must(meter.Int64ObservableUpDownCounter("stoke.gateway.request.queued", unit, about("Requests that wait for room in a pod."))),
	}
	telemetry.Must(meter.RegisterCallback(m.observe, m.requests, m.coldStarts, m.requestTime, m.active, m.queued))
	return m
}

// record counts a call that has its outcome. It allocates only for the first of its kind.
func (m *metrics) record(c *call) {
	u, elapsed := &m.unrouted, time.Since(c.start)
	if c.service != nil {
		u = &c.service.usage
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if c.coldWait > 0 {
		u.coldStarts++
		m.coldStartDuration.Record(context.Background(), c.coldWait.Seconds())
	}
	// The gateway that forwarded it counts the rest.
	if c.fromPeer {
		return
	}
	if u.outcomes == nil {
		u.outcomes = map[outcome]int64{}
	}
	u.outcomes[c.outcome.rounded()]++
	if c.service == nil {
		return
	}
	if u.durations == nil {
		u.durations = newServiceDurations(c.service.key)
	}
	u.time += elapsed
	u.durations.Observe(elapsed.Seconds())
	m.firstByte.Record(context.Background(), elapsed.Seconds())
}

// rounded takes a status that HTTP does not define for the first of its class, or there could be 900 series.
func (o outcome) rounded() outcome {
	if http.StatusText(o.status) == "" {
		o.status -= o.status % 100
	}
	return o
}

func (m *metrics) observe(_ context.Context, o metric.Observer) error {
	m.unrouted.mu.Lock()
	for outcome, n := range m.unrouted.outcomes {
		o.ObserveInt64(m.requests, n, metric.WithAttributes(outcome.attributes()...))
	}
	m.unrouted.mu.Unlock()

	for _, s := range m.services.all() {
		m.observeService(o, s)
	}
	return nil
}

func (m *metrics) observeService(o metric.Observer, s *service) {
	attributes := func(of outcome) metric.MeasurementOption {
		return metric.WithAttributes(telemetry.Object(telemetry.Service, s.key, of.attributes()...)...)
	}
	active, queued, hasPods := s.load()
	s.usage.mu.Lock()
	defer s.usage.mu.Unlock()
	if s.usage.outcomes == nil && s.usage.coldStarts == 0 && active+queued == 0 {
		return
	}
	for outcome, n := range s.usage.outcomes {
		o.ObserveInt64(m.requests, n, attributes(outcome))
	}
	service := attributes(outcome{})
	o.ObserveFloat64(m.requestTime, s.usage.time.Seconds(), service)
	o.ObserveInt64(m.coldStarts, s.usage.coldStarts, service)
	if hasPods || active+queued > 0 {
		o.ObserveInt64(m.active, active, service)
		o.ObserveInt64(m.queued, queued, service)
	}
}

// newServiceDurations uses Prometheus' own client, since OpenTelemetry has no histogram that can be dropped.
func newServiceDurations(key types.NamespacedName) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:        "stoke_gateway_service_time_to_first_byte_seconds",
		Help:        "Time until the reply starts, by service.",
		Buckets:     telemetry.Seconds,
		ConstLabels: prometheus.Labels{"k8s_namespace_name": key.Namespace, "stoke_service_name": key.Name},
	})
}

// Describe implements prometheus.Collector. It promises nothing, since services come and go.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(to chan<- prometheus.Metric) {
	for _, s := range m.services.all() {
		s.usage.mu.Lock()
		durations := s.usage.durations
		s.usage.mu.Unlock()
		if durations != nil {
			durations.Collect(to)
		}
	}
}

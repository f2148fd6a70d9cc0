package observe

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
	"stoke.dev/stoke/pkg/gateway/internal/service"
	"stoke.dev/stoke/pkg/internal/telemetry"
)

const outcomeKey attribute.Key = "stoke.attempt.outcome"

// Metrics measures the gateway's calls. A service's figures are stored in its service.Service, so they are deleted with
// it.
type Metrics struct {
	services *service.Registry
	unrouted service.Usage

	firstByte, coldStartDuration metric.Float64Histogram

	requests, coldStarts metric.Int64ObservableCounter
	accepted, attempts   metric.Int64ObservableCounter
	requestTime          metric.Float64ObservableCounter
	active, queued       metric.Int64ObservableUpDownCounter
}

// NewMetrics registers the instruments with the meter. The result must also be registered with Prometheus.
func NewMetrics(meter metric.Meter, services *service.Registry) *Metrics {
	unit, about := metric.WithUnit("{request}"), metric.WithDescription
	m := &Metrics{
		services:          services,
		firstByte:         telemetry.Durations(meter, "stoke.gateway.request.time_to_first_byte", "Time until the reply starts, for all services."),
		coldStartDuration: telemetry.Durations(meter, "stoke.gateway.cold_start.duration", "The wait of a request that found no pod."),

		requests:    telemetry.Must(meter.Int64ObservableCounter("stoke.gateway.requests", unit, about("Requests, counted when the reply starts."))),
		coldStarts:  telemetry.Must(meter.Int64ObservableCounter("stoke.gateway.cold_start.requests", unit, about("Requests that found no pod, and waited."))),
		requestTime: telemetry.Must(meter.Float64ObservableCounter("stoke.gateway.request.first_byte_wait", metric.WithUnit("s"), about("Time until replies start, added up."))),
		active:      telemetry.Must(meter.Int64ObservableUpDownCounter("stoke.gateway.request.active", unit, about("Requests that a pod has."))),
		queued:      telemetry.Must(meter.Int64ObservableUpDownCounter("stoke.gateway.request.queued", unit, about("Requests that wait for room in a pod."))),

		accepted: telemetry.Must(meter.Int64ObservableCounter("stoke.async.accepted", metric.WithUnit("{call}"), about("Async calls that were stored and answered with a 202."))),
		attempts: telemetry.Must(meter.Int64ObservableCounter("stoke.async.attempts", metric.WithUnit("{attempt}"), about("Attempts at async calls, by outcome."))),
	}
	telemetry.Must(meter.RegisterCallback(m.observe, m.requests, m.coldStarts, m.requestTime, m.active, m.queued, m.accepted, m.attempts))
	return m
}

// OnReply implements call.Hook. A call is counted as its reply starts, since a stream may last for days. Counting
// allocates only for a service's first call with each outcome.
func (m *Metrics) OnReply(c *call.Call, r call.Reply) {
	// An async call counts as a request when it reaches its function, and not while it is stored, waits or is read.
	if r.IsOwn || c.IsStillWaiting() {
		return
	}
	u, elapsed := &m.unrouted, time.Since(c.Start)
	if c.Service != nil {
		u = &c.Service.Usage
	}
	u.Lock()
	defer u.Unlock()
	if c.ColdWait > 0 {
		u.ColdStarts++
		m.coldStartDuration.Record(context.Background(), c.ColdWait.Seconds())
	}
	// The gateway that forwarded the call records its other metrics.
	if c.FromPeer {
		return
	}
	if u.Outcomes == nil {
		u.Outcomes = map[reply.Outcome]int64{}
	}
	u.Outcomes[rounded(c.Outcome)]++
	if c.Service == nil {
		return
	}
	if u.Durations == nil {
		u.Durations = newServiceDurations(c.Service.Key)
	}
	u.Time += elapsed
	u.Durations.Observe(elapsed.Seconds())
	m.firstByte.Record(context.Background(), elapsed.Seconds())
}

// rounded replaces a status that HTTP does not define with the first of its class, such as 299 with 200. Otherwise a
// function could create 900 series.
func rounded(o reply.Outcome) reply.Outcome {
	if http.StatusText(o.Status) == "" {
		o.Status -= o.Status % 100
	}
	return o
}

func (m *Metrics) observe(_ context.Context, o metric.Observer) error {
	m.unrouted.Lock()
	for outcome, n := range m.unrouted.Outcomes {
		o.ObserveInt64(m.requests, n, metric.WithAttributes(attributesOf(outcome)...))
	}
	m.unrouted.Unlock()

	for _, s := range m.services.All() {
		m.observeService(o, s)
	}
	return nil
}

func (m *Metrics) observeService(o metric.Observer, s *service.Service) {
	attributes := func(of reply.Outcome) metric.MeasurementOption {
		return metric.WithAttributes(telemetry.Object(telemetry.Service, s.Key, attributesOf(of)...)...)
	}
	active, queued, pods := s.Load()
	s.Usage.Lock()
	defer s.Usage.Unlock()
	if s.Usage.Accepted > 0 {
		o.ObserveInt64(m.accepted, s.Usage.Accepted, attributes(reply.Outcome{}))
	}
	for outcome, n := range s.Usage.Attempts {
		o.ObserveInt64(m.attempts, n, attributes(reply.Outcome{}), metric.WithAttributes(outcomeKey.String(outcome)))
	}
	if s.Usage.Outcomes == nil && s.Usage.ColdStarts == 0 && active+queued == 0 {
		return
	}
	for outcome, n := range s.Usage.Outcomes {
		o.ObserveInt64(m.requests, n, attributes(outcome))
	}
	ofService := attributes(reply.Outcome{})
	o.ObserveFloat64(m.requestTime, s.Usage.Time.Seconds(), ofService)
	o.ObserveInt64(m.coldStarts, s.Usage.ColdStarts, ofService)
	if pods > 0 || active+queued > 0 {
		o.ObserveInt64(m.active, active, ofService)
		o.ObserveInt64(m.queued, queued, ofService)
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

// Describe implements prometheus.Collector. It describes no metrics, because the set of services keeps changing.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(to chan<- prometheus.Metric) {
	for _, s := range m.services.All() {
		s.Usage.Lock()
		durations := s.Usage.Durations
		s.Usage.Unlock()
		if durations != nil {
			durations.Collect(to)
		}
	}
}

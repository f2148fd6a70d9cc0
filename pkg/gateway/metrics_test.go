package gateway

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/observe"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/telemetry/telemetrytest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

type series = map[string]float64

func (f *fixture) measure() *telemetrytest.Endpoint {
	endpoint := telemetrytest.New(f.t)
	f.observer.Metrics = observe.NewMetrics(endpoint.Meter, f.services)
	endpoint.Registry.MustRegister(f.observer.Metrics)
	return endpoint
}

func TestRequestsAreCountedByOutcome(t *testing.T) {
	f, sks := newFixture(t), function("hello")
	metrics := f.measure()
	f.get("/nowhere")
	f.expose(sks, f.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("X-Stoke-Error", "forged")
		w.WriteHeader(testutil.Must(strconv.Atoi(r.URL.Path[1:])))
	}))
	for _, path := range []string{"/crash", "/200", "/299", "/500", "/777"} {
		f.get(path)
	}

	f.set(sks)
	ctx, hangUp := context.WithCancel(t.Context())
	f.start(f.request(http.MethodGet, "/", nil).WithContext(ctx))
	f.awaitQueued(sks, 1)
	hangUp()
	eventually(t, "the last call is counted", func() bool { return metrics.Scrape("stoke_gateway_request_time_to_first_byte_seconds")[""] == 6 })

	testutil.Check(t, "Requests", series{
		"no-route 404":                     1,
		"200 team hello":                   2,
		"500 team hello":                   1,
		"700 team hello":                   1,
		"connection-failed 502 team hello": 1,
		"abandoned team hello":             1,
	}, metrics.Scrape("stoke_gateway_requests_total"))
	testutil.Check(t, "Durations", series{"team hello": 6}, metrics.Scrape("stoke_gateway_service_time_to_first_byte_seconds"))
}

func TestStalledBodyIsCountedAsItWasAnswered(t *testing.T) {
	f := newImpatient(t)
	metrics := f.measure()
	f.expose(function("hello"), f.pod("pod", readAll))
	f.dial().sendRaw(halfAPost)
	testutil.Check(t, "Requests", series{"body-stalled 408 team hello": 1}, metrics.Scrape("stoke_gateway_requests_total"))
}

func TestOnlyAWaitForAFirstPodIsAColdStart(t *testing.T) {
	f, sks, arrivals := newFixture(t), function("hello", hardLimit(1)), make(chan held)
	metrics := f.measure()
	f.expose(sks)
	cold := f.startGet("/")
	f.awaitQueued(sks, 1)
	f.set(sks, f.pod("pod", holding("pod", arrivals)))
	first := receive(t, arrivals)
	warm := f.startGet("/")
	f.awaitQueued(sks, 1)
	testutil.Check(t, "Active", series{"team hello": 1}, metrics.Scrape("stoke_gateway_request_active"))
	testutil.Check(t, "Queued", series{"team hello": 1}, metrics.Scrape("stoke_gateway_request_queued"))

	close(first.release)
	close(receive(t, arrivals).release)
	testutil.Check(t, "Replies", []reply{ok("pod"), ok("pod")}, []reply{receive(t, cold), receive(t, warm)})
	testutil.Check(t, "Cold starts", series{"_requests_total team hello": 1, "_duration_seconds": 1}, metrics.Scrape("stoke_gateway_cold_start"))
}

func TestForwardedRequestIsCountedOnce(t *testing.T) {
	sks := function("hello", hardLimit(1), startTimeout(time.Millisecond))
	forwarder, owner := newPair(t, sks)
	atForwarder, atOwner := forwarder.measure(), owner.measure()
	forwarder.get("/")
	testutil.Check(t, "The forwarder's requests", series{"start-timeout 503 team hello": 1}, atForwarder.Scrape("stoke_gateway_requests_total"))
	testutil.Check(t, "The owner's requests", series{}, atOwner.Scrape("stoke_gateway_requests_total"))
	testutil.Check(t, "The forwarder's cold starts", series{"team hello": 0}, atForwarder.Scrape("stoke_gateway_cold_start_requests_total"))
	testutil.Check(t, "The owner's cold starts", series{"team hello": 1}, atOwner.Scrape("stoke_gateway_cold_start_requests_total"))
}

// called returns a call to a service that has just been answered.
func (f *fixture) called(name string) *call.Call {
	c := &call.Call{Start: time.Now()}
	c.Service, c.Outcome.Status = f.services.ByKey(index.KeyOf(function(name))), http.StatusOK
	return c
}

func TestServiceHasSeriesFromItsFirstCallUntilItGoes(t *testing.T) {
	const count = 2100 // More than the SDK's default limit.
	f := newOffline(t, "gateway")
	metrics := f.measure()
	for i := range count {
		f.set(function(fmt.Sprint(i)))
	}
	testutil.Check(t, "Series before any call", series{}, metrics.Scrape("stoke_"))

	for i := range count {
		f.observer.Metrics.OnReply(f.called(fmt.Sprint(i)), call.Reply{})
	}
	testutil.Check(t, "Services with requests", count, len(metrics.Scrape("stoke_gateway_requests_total")))

	for i := range count {
		f.remove(function(fmt.Sprint(i)))
	}
	testutil.Check(t, "Series that are left", series{"gateway_request_time_to_first_byte_seconds": count}, metrics.Scrape("stoke_"))
}

func TestCountingAllocatesNothing(t *testing.T) {
	f := newOffline(t, "gateway")
	f.measure()
	f.set(function("hello"))
	c := f.called("hello")
	testutil.Check(t, "Allocations", 0, testing.AllocsPerRun(100, func() { f.observer.Metrics.OnReply(c, call.Reply{}) }))
}

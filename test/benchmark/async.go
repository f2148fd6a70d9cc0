package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	targetAcceptShare     = 0.5
	targetDispatchRatio   = 10
	targetBacklogSlowdown = 2
	targetBacklogGrowth   = 1.2

	payloadBytes   = 1 << 10
	largeBacklog   = 100_000
	latencySamples = 300

	// slowCall is the target of the calls that build up. At the default maxInFlight, 100 of them end each second.
	slowCall       = "/?ms=1000"
	slowCallsEnded = 100

	// samplePause lets the store record the end of one call before the next arrives.
	samplePause = 10 * time.Millisecond
)

// asyncCalls measures a function that is slower than its callers, one that is as fast as can be, and a third beside them.
func asyncCalls(ctx context.Context, b *bench) error {
	var routes, calls []call.Request
	for _, name := range []string{"slow", "fast", "idle"} {
		route, async, err := b.deployAsync(ctx, name)
		if err != nil {
			return err
		}
		routes, calls = append(routes, route), append(calls, async)
	}
	payload := strings.Repeat("x", payloadBytes)
	slow, fast, idle := calls[0].Post(slowCall, payload), calls[1].Post("/hello", payload), calls[2].Post("/now", payload)
	store, err := b.connectToStore(ctx)
	if err != nil {
		return err
	}
	defer store.close(ctx)

	direct, err := timeSyncCalls(ctx, routes[2].Post("/now", payload))
	if err != nil {
		return err
	}
	afterReply, alone, err := timeAsyncCalls(ctx, idle)
	if err != nil {
		return err
	}
	figures := []figure{
		timing("From the 202 until a warm function has the call", afterReply.median(), direct.median(), "a synchronous call", targetDispatchRatio),
		timing("From the request until then", alone.median(), direct.median(), "a synchronous call", 0),
	}
	for _, measure := range []func() ([]figure, error){
		func() ([]figure, error) { return measureFastFunction(ctx, store, fast) },
		func() ([]figure, error) { return b.measureBacklog(ctx, store, slow, idle, alone) },
	} {
		more, err := measure()
		if err != nil {
			return err
		}
		figures = append(figures, more...)
	}
	return b.record(figures...)
}

func (b *bench) deployAsync(ctx context.Context, name string) (route, async call.Request, _ error) {
	image, err := cluster.AppImage()
	if err != nil {
		return route, async, err
	}
	fn := build.Container(name, image)
	fn.Spec.Scaling = v1.Scaling{MinPods: 1, MaxPods: new(int32(1))}
	if route, err = b.deploy(ctx, fn); err != nil {
		return route, async, err
	}
	async, err = b.AllowAsync(ctx, fn, route)
	return route, async, errors.Join(err, awaitHello(ctx, route.Get("/hello")))
}

const plainPublishes = "nats.go alone"

// measureFastFunction lets each round's backlog end before the next begins.
func measureFastFunction(ctx context.Context, store *storeClient, request call.Request) ([]figure, error) {
	var plain, accepted, ended []float64
	for range rateRounds {
		baseline, err := store.publishRate(ctx)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		rate, err := wrk(ctx, request)
		if err == nil {
			err = awaitBacklog(ctx, request)
		}
		if err != nil {
			return nil, err
		}
		plain, accepted, ended = append(plain, baseline), append(accepted, rate), append(ended, rate*roundTime.Seconds()/time.Since(start).Seconds())
	}
	return []figure{
		{name: "Calls accepted for a function that answers at once", unit: perSecond, value: medianRate(accepted), baseline: medianRate(plain), of: plainPublishes, target: targetAcceptShare},
		{name: "Calls accepted, run and recorded", unit: perSecond, value: medianRate(ended), baseline: medianRate(plain), of: plainPublishes},
	}, nil
}

// awaitBacklog makes one more call, and waits for that.
func awaitBacklog(ctx context.Context, request call.Request) error {
	location := request.LocationOf(request.Do(ctx))
	return cluster.Await(ctx, "the backlog to end", func() error { return location.Do(ctx).Check(call.OK("hello")) })
}

func (b *bench) measureBacklog(ctx context.Context, store *storeClient, slow, idle call.Request, alone series) ([]figure, error) {
	var plain, accepted []float64
	var sent, smallBacklog, smallMemory float64
	start := time.Now()
	backlog := func() float64 { return sent - time.Since(start).Seconds()*slowCallsEnded }
	gatewayMemory := func() (float64, error) {
		if err := settle(ctx, restTime); err != nil {
			return 0, err
		}
		return b.mostMemory(ctx, cluster.SystemNamespace, cluster.OfComponent("gateway"), "gateway")
	}
	// The margin is for the calls that end during the last measurements.
	for round := 0; backlog() < largeBacklog*1.05; round++ {
		rate, err := wrk(ctx, slow)
		if sent += rate * roundTime.Seconds(); err == nil && round < rateRounds {
			var baseline float64
			baseline, err = store.publishRate(ctx)
			plain, accepted = append(plain, baseline), append(accepted, rate)
		}
		if err == nil && round == 0 {
			smallMemory, err = gatewayMemory()
			smallBacklog = backlog()
		}
		if err != nil {
			return nil, err
		}
	}
	memory, err := gatewayMemory()
	if err != nil {
		return nil, err
	}
	_, beside, err := timeAsyncCalls(ctx, idle)
	if err != nil {
		return nil, err
	}
	storeMemory, err := b.mostMemory(ctx, cluster.SystemNamespace, cluster.OfComponent("store"), "store")
	fmt.Printf("With a backlog of %.0f, the store has %.1f MiB\n", backlog(), storeMemory)
	return []figure{
		{name: "Calls accepted for one that takes a second", unit: perSecond, value: medianRate(accepted), baseline: medianRate(plain), of: plainPublishes, target: targetAcceptShare},
		timing("A call to an idle function beside a backlog of 100,000", beside.median(), alone.median(), "one beside none", targetBacklogSlowdown),
		{name: "A gateway with that backlog", unit: inMiB, value: memory, baseline: smallMemory, of: fmt.Sprintf("one with %.0f", smallBacklog), target: targetBacklogGrowth},
	}, err
}

// keptConnection makes calls on one connection, since a new one would take longer than what is measured.
type keptConnection struct{ http.Transport }

func (c *keptConnection) do(ctx context.Context, r call.Request) (reply call.Reply) {
	request, err := http.NewRequestWithContext(ctx, r.Method, "http://"+r.Address+r.Target, strings.NewReader(r.Body))
	if err != nil {
		return call.Reply{Err: err}
	}
	if request.Host = r.Host; r.Header != nil {
		request.Header = r.Header
	}
	response, err := c.RoundTrip(request)
	if err != nil {
		return call.Reply{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return call.Reply{Outcome: call.Outcome{Status: response.StatusCode, Body: string(body)}, Header: response.Header, Err: err}
}

func timeSyncCalls(ctx context.Context, request call.Request) (s series, _ error) {
	var connection keptConnection
	defer connection.CloseIdleConnections()
	for range latencySamples {
		start := time.Now()
		if reply := connection.do(ctx, request); !reply.Succeeded() {
			return s, fmt.Errorf("the reply is %v, want a 200", reply)
		}
		s.sorted = append(s.sorted, time.Since(start))
		time.Sleep(samplePause)
	}
	slices.Sort(s.sorted)
	return s, nil
}

// timeAsyncCalls compares the time that the function replies with, which is that of this machine's clock, with the arrival of the
// 202 and with the start of the request.
func timeAsyncCalls(ctx context.Context, request call.Request) (afterReply, afterRequest series, _ error) {
	type sample struct {
		sent, accepted time.Time
		location       call.Request
	}
	var connection keptConnection
	defer connection.CloseIdleConnections()
	var samples []sample
	for range latencySamples {
		sent := time.Now()
		reply := connection.do(ctx, request)
		if reply.Status != http.StatusAccepted {
			return afterReply, afterRequest, fmt.Errorf("the reply is %v, want a 202", reply)
		}
		samples = append(samples, sample{sent, time.Now(), request.LocationOf(reply)})
		time.Sleep(samplePause)
	}
	for _, s := range samples {
		var nanoseconds int64
		if err := cluster.Await(ctx, "a result", func() (err error) {
			nanoseconds, err = strconv.ParseInt(connection.do(ctx, s.location).Body, 10, 64)
			return err
		}); err != nil {
			return afterReply, afterRequest, err
		}
		arrived := time.Unix(0, nanoseconds)
		afterReply.sorted, afterRequest.sorted = append(afterReply.sorted, arrived.Sub(s.accepted)), append(afterRequest.sorted, arrived.Sub(s.sent))
	}
	slices.Sort(afterReply.sorted)
	slices.Sort(afterRequest.sorted)
	log.Printf("From the request until the function has the call: the median is %v, and the 99th percentile %v", afterRequest.median(), afterRequest.percentile(99))
	return afterReply, afterRequest, nil
}

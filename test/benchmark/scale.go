package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	smallFleet   = 10
	fleetSamples = 7
	idleWindow   = 30 * time.Second

	// restingPods are the pool, the backend and the bare proxy.
	restingPods = poolSize + 2

	targetReadyRatio    = 3
	targetSlowdown      = 1.5
	targetRouteRatio    = 1.0 / 5
	targetControllerKiB = 50
	targetGatewayKiB    = 15
)

// speed is what must not depend on the number of functions.
type speed struct {
	cold           series
	rate, bareRate float64
}

// condition holds while do runs, and has ended when it returns.
type condition func(ctx context.Context, do func() error) error

func atRest(_ context.Context, do func() error) error { return do() }

// scale grows a fleet, and measures it at each size. Its steps share the fleet, which takes minutes to make.
func scale(ctx context.Context, b *bench) (missed error) {
	f := &fleet{bench: b}
	var backend, bare call.Request
	var small speed
	var memory []memorySample
	growTo := func(size int) func(context.Context) error {
		return func(ctx context.Context) error {
			if err := f.grow(ctx, size); err != nil {
				return err
			}
			sample, err := f.sampleMemory(ctx)
			memory = append(memory, sample)
			return err
		}
	}
	compare := func(ctx context.Context, when string, during condition) error {
		large, err := f.measureSpeed(ctx, backend, bare, during)
		if err != nil {
			return err
		}
		of := fmt.Sprint("that with ", smallFleet)
		return b.record(timing("First call "+when, large.cold.median(), small.cold.median(), of, targetSlowdown),
			figure{
				name: "Warm rate " + when, unit: perSecond, value: large.rate, target: 1 / targetSlowdown,
				baseline: small.rate * large.bareRate / small.bareRate, of: of + ", at the machine's present speed",
			})
	}

	for _, step := range []func(context.Context) error{
		func(ctx context.Context) (err error) {
			var address string
			if backend, address, err = b.deployBackend(ctx); err != nil {
				return err
			}
			if bare, err = b.startBareProxy(ctx, address); err != nil {
				return err
			}
			if err := errors.Join(b.Create(ctx, b.namespace, build.Environment(v1.RuntimeNode, poolSize)), f.grow(ctx, smallFleet)); err != nil {
				return err
			}
			if small, err = f.measureSpeed(ctx, backend, bare, atRest); err != nil {
				return err
			}
			// Or the fleet would grow into memory that earlier work has left free.
			if err := errors.Join(b.restart(ctx, "controller"), b.restart(ctx, "gateway")); err != nil {
				return err
			}
			backend, err = b.viaOneGateway(ctx, backend)
			return err
		},
		growTo(b.functions / 10), growTo(b.functions / 2), growTo(b.functions),
		func(context.Context) error {
			return b.record(append(memoryFigures(memory), figure{
				name: fmt.Sprint(f.size, " functions and routes, until Ready"), unit: inSeconds,
				value: f.untilReady.Seconds(), baseline: f.applying.Seconds(), of: "kubectl apply", target: targetReadyRatio,
			})...)
		},
		f.checkIdle,
		func(ctx context.Context) error { return compare(ctx, fmt.Sprint("with ", f.size), atRest) },
		f.timeRoutes,
		func(ctx context.Context) error {
			return compare(ctx, fmt.Sprint("in a resync of ", f.size), f.duringResyncs)
		},
		f.rollControllers,
		f.rollGateways,
	} {
		err := step(ctx)
		if missed = errors.Join(missed, err); err != nil && !errors.Is(err, errMissed) {
			break
		}
	}
	return missed
}

// measureSpeed takes each round of the warm rate just after one of a bare proxy, since the machine's speed drifts
// by a third within minutes. The proxy is measured at rest, so that it hides none of the condition's cost.
func (f *fleet) measureSpeed(ctx context.Context, backend, bare call.Request, during condition) (s speed, _ error) {
	if err := during(ctx, func() (err error) {
		if s.cold, err = f.measureColdCalls(ctx, fleetSamples, restingPods); err != nil {
			return err
		}
		_, err = f.AwaitPods(ctx, f.namespace, "", restingPods)
		return err
	}); err != nil {
		return s, err
	}
	if err := errors.Join(awaitHello(ctx, backend, bare), settle(ctx, 0)); err != nil {
		return s, err
	}
	rates, bareRates := make([]float64, rateRounds), make([]float64, rateRounds)
	for i := range rateRounds {
		var err error
		if bareRates[i], err = wrk(ctx, bare); err != nil {
			return s, err
		}
		if err := during(ctx, func() (err error) { rates[i], err = wrk(ctx, backend); return err }); err != nil {
			return s, err
		}
	}
	s.rate, s.bareRate = medianRate(rates), medianRate(bareRates)
	return s, nil
}

func (f *fleet) checkIdle(ctx context.Context) error {
	writes, err := f.countWrites(ctx, func() error { return settle(ctx, idleWindow) })
	// Leases are renewed, and the kubelet reports, with no function at all.
	for _, resource := range []string{"leases", "nodes/status", "subjectaccessreviews", "serviceaccounts/token"} {
		delete(writes, resource)
	}
	if err == nil && len(writes) > 0 {
		return fmt.Errorf("%w: no API write while idle; there were %v", errMissed, writes)
	}
	fmt.Println("API writes in", idleWindow, "of idling:", len(writes))
	return err
}

// countWrites returns the API server's writes to each resource while something is done.
func (b *bench) countWrites(ctx context.Context, do func() error) (map[string]int, error) {
	before, err := b.Writes(ctx, cluster.WriteVerbs...)
	if err != nil {
		return nil, err
	}
	if err := do(); err != nil {
		return nil, err
	}
	writes, err := b.Writes(ctx, cluster.WriteVerbs...)
	for resource := range writes {
		if writes[resource] -= before[resource]; writes[resource] == 0 {
			delete(writes, resource)
		}
	}
	return writes, err
}

func (f *fleet) timeRoutes(ctx context.Context) error {
	routes, err := f.measureNewRoutes(ctx, fleetSamples)
	if err != nil {
		return err
	}
	baseline, err := f.measureDeploymentStarts(ctx)
	if err != nil {
		return err
	}
	return f.record(timing(fmt.Sprint("A new route among ", f.size), routes.median(), baseline.median(), deploymentStart, targetRouteRatio))
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	smallFleet   = 10
	fleetSamples = 7
	idleWindow   = 30 * time.Second

	// restingPods are the pool and the backend.
	restingPods = poolSize + 1

	targetReadyRatio    = 3
	targetSlowdown      = 1.5
	targetRouteRatio    = 1.0 / 5
	targetControllerKiB = 50
	targetGatewayKiB    = 15
)

// speed is what must not depend on the number of functions.
type speed struct {
	cold series
	rate float64
}

// scale grows a fleet, and measures it at each size. Its steps share the fleet, which takes minutes to make.
func scale(ctx context.Context, b *bench) (missed error) {
	f := &fleet{bench: b}
	var backend call.Request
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
	compare := func(ctx context.Context, when string) error {
		large, err := f.measureSpeed(ctx, backend)
		if err != nil {
			return err
		}
		of := fmt.Sprint("that with ", smallFleet)
		return b.record(timing("First call "+when, large.cold.median(), small.cold.median(), of, targetSlowdown),
			figure{name: "Warm rate " + when, unit: perSecond, value: large.rate, baseline: small.rate, of: of, target: 1 / targetSlowdown})
	}

	for _, step := range []func(context.Context) error{
		func(ctx context.Context) (err error) {
			if backend, _, err = b.deployBackend(ctx); err != nil {
				return err
			}
			if err := errors.Join(b.Create(ctx, b.namespace, build.Environment(v1.RuntimeNode, poolSize)), f.grow(ctx, smallFleet)); err != nil {
				return err
			}
			if small, err = f.measureSpeed(ctx, backend); err != nil {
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
		func(ctx context.Context) error { return compare(ctx, fmt.Sprint("with ", f.size)) },
		f.timeRoutes,
		func(ctx context.Context) error {
			return f.duringResyncs(ctx, func() error { return compare(ctx, fmt.Sprint("in a resync of ", f.size)) })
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

func (f *fleet) measureSpeed(ctx context.Context, backend call.Request) (s speed, err error) {
	if s.cold, err = f.measureColdCalls(ctx, fleetSamples, restingPods); err != nil {
		return s, err
	}
	if _, err := f.AwaitPods(ctx, f.namespace, "", restingPods); err != nil {
		return s, err
	}
	if err := settle(ctx, 0); err != nil {
		return s, err
	}
	rates, err := measureRates(ctx, backend)
	if err != nil {
		return s, err
	}
	s.rate = rates[0]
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

// duringResyncs keeps changing a default that is in every ServerlessService's status, so each pass writes.
func (f *fleet) duringResyncs(ctx context.Context, do func() error) error {
	autoscaler, err := f.Settings(ctx, "config-autoscaler")
	if err != nil {
		return err
	}

	editing, stop := context.WithCancel(ctx)
	var editor errgroup.Group
	editor.Go(func() (err error) {
		for depth := 2000; err == nil && settle(editing, 0) == nil; depth++ {
			err = autoscaler.Set(ctx, "queue-depth", fmt.Sprint(depth))
		}
		return err
	})
	err = errors.Join(settle(ctx, settleTime), do())
	stop()
	return errors.Join(err, editor.Wait(), autoscaler.Restore(ctx), f.awaitQuiet(ctx))
}

func (f *fleet) awaitQuiet(ctx context.Context) error {
	for {
		writes, err := f.countWrites(ctx, func() error { return settle(ctx, 4*time.Second) })
		if err != nil || writes["serverlessservices/status"] == 0 {
			return err
		}
	}
}

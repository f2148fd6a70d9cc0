package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	// targetWakeRatio is the most that a container function's median may be, as a multiple of the baseline's.
	targetWakeRatio = 1.15

	// kubeletTick is how often the kubelet looks for containers that have started or stopped. A sample follows
	// the end of the last one's pod, so without an offset each would start at the same phase.
	kubeletTick = time.Second
)

func containerWake(ctx context.Context, b *bench) error {
	image, err := cluster.AppImage()
	if err != nil {
		return err
	}
	fn := build.Container("woken", image)
	// The timeout only says how long the pod stays between samples.
	fn.Spec.Timeout, fn.Spec.Scaling.IdleTimeout = "1s", "1s"
	for _, obj := range []cluster.Object{fn, build.Deployment(baselineName, 0, image)} {
		if err := b.Create(ctx, b.namespace, obj); err != nil {
			return err
		}
	}
	// The pod that proves the function also pulls the image for both.
	if err := b.AwaitReady(ctx, fn); err != nil {
		return err
	}
	request, err := b.Route(ctx, fn)
	if err != nil {
		return err
	}
	if _, err := b.AwaitPods(ctx, b.namespace, "", 0); err != nil {
		return err
	}

	function, baseline := series{name: "First call, container"}, series{name: "Deployment, 0 to 1"}
	random := rand.New(rand.NewPCG(b.seed, 0))
	functionOffsets, baselineOffsets := offsets(random, b.wakeSamples), offsets(random, b.wakeSamples)
	for i := range b.wakeSamples {
		if err := function.take(b.wakeSamples, func() (time.Duration, error) { return b.timeWake(ctx, request, functionOffsets[i]) }); err != nil {
			return err
		}
		if err := baseline.take(b.wakeSamples, func() (time.Duration, error) { return b.timeDeploymentStart(ctx, baselineOffsets[i]) }); err != nil {
			return err
		}
	}
	return b.record(function.against(baseline, targetWakeRatio))
}

// offsets returns a random time from each of count equal parts of the tick, shuffled, so that even a few
// samples cover every phase.
func offsets(random *rand.Rand, count int) (times []time.Duration) {
	for _, part := range random.Perm(count) {
		times = append(times, time.Duration((float64(part)+random.Float64())/float64(count)*float64(kubeletTick)))
	}
	return times
}

func (b *bench) timeWake(ctx context.Context, request call.Request, offset time.Duration) (time.Duration, error) {
	if err := settle(ctx, offset); err != nil {
		return 0, err
	}
	start := time.Now()
	reply := request.Do(ctx)
	took := time.Since(start)
	if !reply.Succeeded() {
		return 0, fmt.Errorf("the reply is %v, want a 200", reply)
	}
	_, err := b.AwaitPods(ctx, b.namespace, "", 0)
	return took, err
}

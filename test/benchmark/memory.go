package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	targetAgentMiB        = 5
	targetControlPlaneMiB = 60

	// restTime lets what was just done end, and the kubelet take a new sample.
	restTime = 10 * time.Second
)

// idleMemory measures Stoke with one function, which has been called.
func idleMemory(ctx context.Context, b *bench) error {
	request, err := b.deploy(ctx, nodeFunction("idle"), build.Environment(v1.RuntimeNode, poolSize))
	if err != nil {
		return err
	}
	if reply := request.Do(ctx); !reply.Succeeded() {
		return fmt.Errorf("the reply is %v, want a 200", reply)
	}
	if err := settle(ctx, restTime); err != nil {
		return err
	}
	agent, err := b.mostMemory(ctx, b.namespace, "", "agent")
	if err != nil {
		return err
	}
	var total float64
	for _, component := range []string{"controller", "gateway", "webhook", "store"} {
		used, err := b.mostMemory(ctx, cluster.SystemNamespace, cluster.OfComponent(component), component)
		if err != nil {
			return err
		}
		fmt.Printf("The %s: %.1f MiB\n", component, used)
		total += used
	}
	return b.record(within("Idle agent", inMiB, agent, targetAgentMiB), within("Idle controller, gateway, webhook and store", inMiB, total, targetControlPlaneMiB))
}

// memorySample is the MiB of the largest replica of each, at one size of a fleet.
type memorySample struct {
	functions           int
	controller, gateway float64
}

func (f *fleet) sampleMemory(ctx context.Context) (sample memorySample, err error) {
	sample.functions = f.size
	if err := settle(ctx, restTime); err != nil {
		return sample, err
	}
	if sample.controller, err = f.mostMemory(ctx, cluster.SystemNamespace, cluster.OfComponent("controller"), "controller"); err != nil {
		return sample, err
	}
	sample.gateway, err = f.mostMemory(ctx, cluster.SystemNamespace, cluster.OfComponent("gateway"), "gateway")
	fmt.Printf("With %d functions: the controller %.1f MiB, a gateway %.1f MiB\n", f.size, sample.controller, sample.gateway)
	return sample, err
}

// memoryFigures takes three samples. If growth is linear, a function costs as much in the second stretch as in the first.
func memoryFigures(samples []memorySample) []figure {
	figures := func(where string, of func(memorySample) float64, limit float64) []figure {
		each := func(from, to int) float64 {
			return (of(samples[to]) - of(samples[from])) * 1024 / float64(samples[to].functions-samples[from].functions)
		}
		return []figure{within("An idle function, in "+where, inKiB, each(0, 2), limit), {
			name: fmt.Sprintf("The same, from %d to %d", samples[1].functions, samples[2].functions), unit: inKiB, value: each(1, 2),
			baseline: each(0, 1), of: fmt.Sprint("that from ", samples[0].functions), target: targetSlowdown,
		}}
	}
	return slices.Concat(
		figures("the controller", func(s memorySample) float64 { return s.controller }, targetControllerKiB),
		figures("a gateway", func(s memorySample) float64 { return s.gateway }, targetGatewayKiB),
	)
}

func (b *bench) mostMemory(ctx context.Context, namespace, selector, container string) (float64, error) {
	byPod, err := b.memory(ctx, namespace, selector, container)
	if err != nil {
		return 0, err
	}
	return slices.Max(slices.Collect(maps.Values(byPod))), nil
}

// memory returns a container's anonymous memory in each ready pod, in MiB.
func (b *bench) memory(ctx context.Context, namespace, selector, container string) (map[string]float64, error) {
	now := time.Now()
	pods, err := b.Pods(ctx, namespace, selector)
	if err != nil {
		return nil, err
	}
	mebibytes := map[string]float64{}
	for _, pod := range cluster.Ready(pods) {
		memory, err := b.MemoryOf(ctx, &pod, container, now)
		if err != nil {
			return nil, err
		}
		mebibytes[pod.Name] = float64(memory.RSSBytes) / (1 << 20)
	}
	if len(mebibytes) == 0 {
		return nil, fmt.Errorf("no pod with %q is ready", selector)
	}
	return mebibytes, nil
}

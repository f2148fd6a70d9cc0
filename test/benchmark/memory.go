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
	for _, component := range []string{"controller", "gateway", "webhook"} {
		used, err := b.mostMemory(ctx, cluster.SystemNamespace, cluster.OfComponent(component), component)
		if err != nil {
			return err
		}
		fmt.Printf("The %s: %.1f MiB\n", component, used)
		total += used
	}
	return b.record(within("Idle agent", inMiB, agent, targetAgentMiB), within("Idle controller, gateway and webhook", inMiB, total, targetControlPlaneMiB))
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

func memoryFigures(samples []memorySample) []figure {
	first, last := samples[0], samples[len(samples)-1]
	each := func(from, to float64) float64 { return (to - from) * 1024 / float64(last.functions-first.functions) }
	return []figure{
		within("An idle function, in the controller", inKiB, each(first.controller, last.controller), targetControllerKiB),
		within("An idle function, in a gateway", inKiB, each(first.gateway, last.gateway), targetGatewayKiB),
	}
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

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	sharers = 500

	// awakeSharers is more pods than two cores can replace during a sample.
	awakeSharers  = 6
	pacingPool    = 4
	pacingSamples = 5
)

// disturbance starts a change to all the sharers, and returns when their pods are being replaced.
type disturbance struct {
	name        string
	start       func(ctx context.Context, sample string) error
	cold, ready series

	// isControl marks as many pod starts as a refresh makes, with no part for Stoke. It has no target.
	isControl bool
}

// pacing times a cold start and a new Function, at rest and while many functions are refreshed. The cold start
// is held to its usual target, and the new Function to less than a pod's start, so neither waited for one.
func pacing(ctx context.Context, b *bench) (err error) {
	secret, env := build.Secret("shared", map[string]string{"value": "initial"}), build.Environment(v1.RuntimeNode, pacingPool)
	if err := b.deploySharers(ctx, env, secret); err != nil {
		return err
	}
	swapImage, restore, err := b.imageSwapper(ctx, env)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, restore()) }()

	if err := b.awaitRest(ctx); err != nil {
		return err
	}
	baseline, err := b.measureDeploymentStarts(ctx)
	if err != nil {
		return err
	}
	disturbances := []*disturbance{
		{name: "at rest", start: func(context.Context, string) error { return nil }},
		{name: "a plain pod starting", isControl: true, start: func(ctx context.Context, _ string) error { return b.scaleBaseline(ctx, pacingPool/4) }},
		{name: "new Secret", start: func(ctx context.Context, sample string) error {
			return b.Update(ctx, secret, func() { secret.Data["value"] = []byte(sample) })
		}},
		{name: "new node-image", start: func(ctx context.Context, _ string) error { return swapImage(ctx) }},
	}
	for i := range pacingSamples {
		for j, d := range disturbances {
			d.cold.name, d.ready.name = "First call among 500, "+d.name, "New Function until Ready, "+d.name
			if err := errors.Join(b.sampleBeside(ctx, d, fmt.Sprint(i, "-", j)), b.scaleBaseline(ctx, 0)); err != nil {
				return err
			}
		}
	}
	for _, d := range disturbances {
		cold, ready := d.cold.against(baseline, targetColdRatio), d.ready.against(baseline, 1)
		if d.isControl {
			cold.target, ready.target = 0, 0
		}
		err = errors.Join(err, b.record(cold, ready))
	}
	return err
}

func (b *bench) deploySharers(ctx context.Context, env *v1.Environment, secret *corev1.Secret) error {
	objects := []cluster.Object{secret, env}
	for i := range sharers {
		fn := build.Cold(secretReader(fmt.Sprint("sharer-", i), secret))
		if i < awakeSharers {
			fn.Spec.Scaling.MinPods = 1
		}
		objects = append(objects, fn)
	}
	if err := b.createMany(ctx, len(objects), func(i int) cluster.Object { return objects[i] }); err != nil {
		return err
	}
	for _, fn := range objects[2:] {
		if err := b.AwaitReady(ctx, fn.(*v1.Function)); err != nil {
			return err
		}
	}
	return nil
}

// imageSwapper switches node-image between its name and its digest. A swap returns once the pool has
// moved to the new image, which is when functions follow it.
func (b *bench) imageSwapper(ctx context.Context, env *v1.Environment) (swap func(context.Context) error, restore func() error, _ error) {
	warm, err := b.AwaitPods(ctx, b.namespace, cluster.InPool(env.Name), pacingPool)
	if err != nil {
		return nil, nil, err
	}
	runtimes, err := b.Settings(ctx, "config-runtimes")
	if err != nil {
		return nil, nil, err
	}
	current, other := runtimes.Data["node-image"], functionImageID(&warm[0])
	swap = func(ctx context.Context) error {
		if err := b.Refresh(ctx, env); err != nil {
			return err
		}
		old := env.Status.TemplateDigest
		current, other = other, current
		if err := runtimes.Set(ctx, "node-image", current); err != nil {
			return err
		}
		return cluster.Await(ctx, "the pool to move", func() error {
			if err := b.Refresh(ctx, env); err != nil || env.Status.TemplateDigest != old {
				return err
			}
			return errors.New("the old template")
		})
	}
	return swap, func() error { return runtimes.Restore(ctx) }, nil
}

func functionImageID(pod *corev1.Pod) string {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == stoke.FunctionContainerName {
			return container.ImageID
		}
	}
	return ""
}

// awaitRest waits until the last refresh has ended and the pool is full.
func (b *bench) awaitRest(ctx context.Context) error {
	for i := range awakeSharers {
		if err := b.AwaitReady(ctx, &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: fmt.Sprint("sharer-", i)}}); err != nil {
			return err
		}
	}
	_, err := b.AwaitPods(ctx, b.namespace, "", pacingPool+awakeSharers)
	return err
}

func (b *bench) sampleBeside(ctx context.Context, d *disturbance, sample string) error {
	sleeper, newcomer := build.Cold(nodeFunction("cold-"+sample)), nodeFunction("new-"+sample)
	sleeper.Spec.Scaling.IdleTimeout, newcomer.Spec.Scaling.IdleTimeout = "1s", "1s"
	request, err := b.deploy(ctx, sleeper)
	if err != nil {
		return err
	}
	if err := b.awaitRest(ctx); err != nil {
		return err
	}
	if err := settle(ctx, 0); err != nil {
		return err
	}
	if err := d.start(ctx, sample); err != nil {
		return err
	}
	// By now the refresh has taken all the warm pods that it may.
	time.Sleep(300 * time.Millisecond)

	if err := d.cold.take(pacingSamples, func() (time.Duration, error) {
		start := time.Now()
		if reply := request.Do(ctx); !reply.Succeeded() {
			return 0, fmt.Errorf("the reply is %v, want a 200", reply)
		}
		return time.Since(start), nil
	}); err != nil {
		return err
	}
	return d.ready.take(pacingSamples, func() (time.Duration, error) {
		start := time.Now()
		if err := b.Create(ctx, b.namespace, newcomer); err != nil {
			return 0, err
		}
		err := b.AwaitReady(ctx, newcomer)
		return time.Since(start), err
	})
}

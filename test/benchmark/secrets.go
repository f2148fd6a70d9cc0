package main

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
)

const (
	unrelatedSecrets     = 5000
	unrelatedSecretBytes = 10 << 10
	targetGrowthMiB      = 15
)

// secretMemory fills a namespace that the controller watches with Secrets that no Function refers to.
func secretMemory(ctx context.Context, b *bench) error {
	secret := build.Secret("db", map[string]string{"value": "initial"})
	request, err := b.deploy(ctx, secretReader("reader", secret), build.Environment(v1.RuntimeNode, poolSize), secret)
	if err != nil {
		return err
	}
	before, err := b.controllerMemory(ctx)
	if err != nil {
		return err
	}

	content := strings.Repeat("x", unrelatedSecretBytes)
	if err := b.createMany(ctx, unrelatedSecrets, func(i int) cluster.Object {
		unrelated := build.Secret(fmt.Sprint("unrelated-", i), map[string]string{"value": content})
		// kubectl apply leaves the content in the metadata too.
		unrelated.Annotations = map[string]string{"kubectl.kubernetes.io/last-applied-configuration": content}
		return unrelated
	}); err != nil {
		return err
	}
	// A watch is in order, so a controller that has seen this edit has seen them all.
	if _, err := b.timeRefresh(ctx, request, secret, "last"); err != nil {
		return err
	}
	after, err := b.controllerMemory(ctx)
	if err != nil {
		return err
	}

	var growth float64
	for pod, was := range before {
		now, stillThere := after[pod]
		if !stillThere {
			return fmt.Errorf("%s has gone", pod)
		}
		fmt.Printf("%s: %.1f MiB of anonymous memory before, %.1f MiB after\n", pod, was, now)
		growth = max(growth, now-was)
	}
	return b.record(within(fmt.Sprint(unrelatedSecrets, " unrelated Secrets, in the controller"), inMiB, growth, targetGrowthMiB))
}

func (b *bench) createMany(ctx context.Context, count int, object func(int) cluster.Object) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i := range count {
		group.Go(func() error { return b.Create(ctx, b.namespace, object(i)) })
	}
	return group.Wait()
}

func (b *bench) controllerMemory(ctx context.Context) (map[string]float64, error) {
	return b.memory(ctx, cluster.SystemNamespace, cluster.OfComponent("controller"), "controller")
}

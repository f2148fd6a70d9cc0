package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

// targetPause is the longest that the design lets a change of leader hold up a cold start.
const targetPause = 20 * time.Second

// restart returns when the old pods of one of Stoke's Deployments have gone.
func (b *bench) restart(ctx context.Context, component string) error {
	old, err := b.Pods(ctx, cluster.SystemNamespace, cluster.OfComponent(component))
	if err != nil {
		return err
	}
	for _, verb := range []string{"restart", "status"} {
		if output, err := exec.CommandContext(ctx, "kubectl", "rollout", verb, "deployment/"+component, "--namespace", cluster.SystemNamespace).CombinedOutput(); err != nil {
			return fmt.Errorf("kubectl rollout %s: %w: %s", verb, err, output)
		}
	}
	_, err = b.AwaitPods(ctx, cluster.SystemNamespace, cluster.OfComponent(component), len(old))
	return err
}

// failover kills the leader a few times, since the pause depends on where in a renewal of its lease it dies.
func failover(ctx context.Context, b *bench) error {
	const crashes, members = 3, 60
	f := &fleet{bench: b}
	if err := errors.Join(b.Create(ctx, b.namespace, build.Environment(v1.RuntimeNode, poolSize)), f.grow(ctx, members)); err != nil {
		return err
	}
	return f.timePause(ctx, fmt.Sprint(crashes, " crashes of the leader"), func() error {
		for range crashes {
			if err := f.crashLeader(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// crashLeader returns once another leads, and the one that crashed is back.
func (b *bench) crashLeader(ctx context.Context) error {
	leader, err := b.Leader(ctx)
	if err != nil {
		return err
	}
	if err := cluster.Crash(ctx, leader, "controller"); err != nil {
		return err
	}
	abandoned, err := b.Lease(ctx)
	if err != nil {
		return err
	}
	if err := cluster.Await(ctx, "a new leader", func() error {
		if lease, err := b.Lease(ctx); err != nil || *lease.Spec.HolderIdentity == *abandoned.Spec.HolderIdentity {
			return errors.Join(errors.New("the lease has not changed hands"), err)
		}
		return nil
	}); err != nil {
		return err
	}
	_, err = b.AwaitPods(ctx, cluster.SystemNamespace, cluster.OfComponent("controller"), cluster.Replicas)
	return errors.Join(err, settle(ctx, 3*time.Second))
}

func (f *fleet) rollControllers(ctx context.Context) error {
	return f.timePause(ctx, fmt.Sprint("a controller rollout with ", f.size), func() error { return f.restart(ctx, "controller") })
}

// timePause makes a first call about every second, during a change of leader and for a while after it.
func (f *fleet) timePause(ctx context.Context, during string, changeLeader func() error) error {
	calling, stop := context.WithCancel(ctx)
	var caller errgroup.Group
	var slowest time.Duration
	caller.Go(func() error {
		for settle(calling, 0) == nil {
			took, err := f.callNext(ctx)
			if err != nil {
				return err
			}
			slowest = max(slowest, took)
		}
		return nil
	})
	err := errors.Join(changeLeader(), settle(ctx, 3*time.Second))
	stop()
	if err := errors.Join(err, caller.Wait()); err != nil {
		return err
	}
	return f.record(timing("Slowest first call in "+during, slowest, targetPause, "its limit", 1))
}

// rollGateways calls members at their own Services, which list gateways, and one by its route.
func (f *fleet) rollGateways(ctx context.Context) error {
	requests := []call.Request{f.request(memberName(0))}
	for _, member := range []int{0, f.size / 2, f.size - 1} {
		address, err := f.ServiceAddress(ctx, f.namespace, memberName(member))
		if err != nil {
			return err
		}
		requests = append(requests, call.Request{Address: address})
	}
	load, start := call.StartLoad(ctx, 2, requests...), time.Now()
	writes, err := f.countWrites(ctx, func() error { return f.restart(ctx, "gateway") })
	took, failures := time.Since(start), load.Stop()
	successes, _ := load.Counts()
	fmt.Printf("A gateway rollout with %d functions: %.0f s, %d writes of EndpointSlices, %d of %d calls failed\n",
		f.size, took.Seconds(), writes["endpointslices"], len(failures), successes+len(failures))
	if err == nil && len(failures) > 0 {
		return fmt.Errorf("%w: no failed call in a rollout; the first is %v", errMissed, failures[0])
	}
	return err
}

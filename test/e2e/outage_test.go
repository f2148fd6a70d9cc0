//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// The tests in this file stop controllers, so they must not call t.Parallel.

const controllerReplicas = 2

func TestColdStartsAndRunsSurviveTheLeadersDeath(t *testing.T) {
	if err := cluster.CanCrash(); err != nil && os.Getenv("CI") != "true" {
		t.Skip("No container can be killed:", err)
	}
	s := sandbox.New(t)
	fn := build.Cold(build.Node("patient", says("started")))
	s.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	request := s.Route(fn)
	timers := startVigil(t, s)
	s.AwaitPods(cluster.InPool("node"), 1)
	restoreControllersAfter(t, s)

	leader, err := leaderOf(t.Context(), s.Cluster)
	s.Must(err)
	s.Must(cluster.Crash(t.Context(), leader))
	abandoned, err := leaseOf(t.Context(), s.Cluster)
	s.Must(err)
	if holder := holderOf(abandoned); holder != leader.Name {
		t.Fatalf("The lease is held by %q, so %s did not die with it", holder, leader.Name)
	}

	s.Expect(request, call.OK("started"))
	taken, err := leaseOf(t.Context(), s.Cluster)
	s.Must(err)
	if *taken.Spec.HolderIdentity == *abandoned.Spec.HolderIdentity {
		t.Error("A pod was started while the dead leader still held the lease")
	}
	s.AwaitPods(cluster.OfFunction(fn.Name), 1)
	s.AwaitPods(cluster.InPool("node"), 1)
	timers.expectNoLoss()
}

func TestWorkloadIsWokenThoughItsServiceWentUnseen(t *testing.T) {
	s := sandbox.New(t)
	app := build.Deployment("app", 1, s.AppImage())
	sks := build.Sleeper("sleeper", "Deployment", app.Name, "1s")
	s.Deploy(app, sks)
	awaitSleep(s, app, sks)
	restoreControllersAfter(t, s)

	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", 0))
	s.Delete(sks)
	s.AwaitGone(sks)
	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", controllerReplicas))
	awaitRelease(s, app)
}

func TestWarmCallsAndRunsSurviveARestartAndAnOutage(t *testing.T) {
	s := sandbox.New(t)
	fn := build.Node("warm", says("warm"))
	s.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	route, service := s.Route(fn), s.Service(fn.Name)
	s.AwaitReply(service, call.OK("warm"))
	timers := startVigil(t, s)
	loads := []*call.Load{s.StartLoad(route, 1), s.StartLoad(service, 1)}
	restoreControllersAfter(t, s)

	s.MustKubectl("rollout", "restart", "deployment/controller", "--namespace", cluster.SystemNamespace)
	s.MustKubectl("rollout", "status", "deployment/controller", "--namespace", cluster.SystemNamespace)
	_, err := s.Cluster.AwaitPods(t.Context(), cluster.SystemNamespace, cluster.OfComponent("controller"), controllerReplicas)
	s.Must(err)
	timers.expectNoLoss()

	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", 0))
	// This also outlasts any address that a controller had pushed to the gateways.
	for start := time.Now(); time.Since(start) < 30*time.Second; {
		s.AwaitSuccesses(loads[0], 1)
	}
	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", controllerReplicas))
	for _, load := range loads {
		s.ExpectNoFailure(load)
	}
	timers.expectNoLoss()
}

func restoreControllersAfter(t *testing.T, s *sandbox.Sandbox) {
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		s.Must(s.Cluster.ScaleComponent(ctx, "controller", controllerReplicas))
		s.Must(cluster.Await(ctx, "a leader", func() error {
			_, err := leaderOf(ctx, s.Cluster)
			return err
		}))
	})
}

// leaderOf returns the pod that leads, or an error if its lease names none that exists.
func leaderOf(ctx context.Context, c *cluster.Cluster) (*corev1.Pod, error) {
	lease, err := leaseOf(ctx, c)
	if err != nil {
		return nil, err
	}
	pod, err := c.Kube.CoreV1().Pods(cluster.SystemNamespace).Get(ctx, holderOf(lease), metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("the lease is held by %q: %w", holderOf(lease), err)
	}
	return pod, nil
}

func leaseOf(ctx context.Context, c *cluster.Cluster) (*coordinationv1.Lease, error) {
	return c.Kube.CoordinationV1().Leases(cluster.SystemNamespace).Get(ctx, "controller.00-of-01", metav1.GetOptions{})
}

func holderOf(lease *coordinationv1.Lease) string {
	pod, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	return pod
}

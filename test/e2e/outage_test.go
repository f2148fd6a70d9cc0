//go:build e2e

package e2e

import (
	"context"
	"testing"

	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// The test in this file stops controllers, so it must not call t.Parallel.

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
	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", cluster.Replicas))
	awaitRelease(s, app)
}

func restoreControllersAfter(t *testing.T, s *sandbox.Sandbox) {
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		s.Must(s.Cluster.ScaleComponent(ctx, "controller", cluster.Replicas))
		s.Must(cluster.Await(ctx, "a leader", func() error {
			_, err := s.Cluster.Leader(ctx)
			return err
		}))
	})
}

//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// The test in this file stops gateways, so it must not call t.Parallel.

const gatewaysPerService = 3

func TestGatewaysAreScaledAndRolledUnderLoad(t *testing.T) {
	skipIfShort(t)
	const routes = 500
	s := sandbox.New(t)
	t.Cleanup(func() {
		s.Must(s.Cluster.ScaleComponent(context.WithoutCancel(t.Context()), "gateway", cluster.Replicas))
	})
	scaleTo := func(replicas int32) { s.Must(s.Cluster.ScaleComponent(t.Context(), "gateway", replicas)) }
	open, limited := build.Container("open", s.AppImage()), build.Container("limited", s.AppImage())
	limited.Spec.Scaling.MaxRequestsPerPod = 50
	functions := []*v1.Function{open, limited}
	s.Create(open, limited)

	var requests []call.Request
	gateway := s.Gateway(s.Host("many"))
	for i := range routes {
		path, fn := fmt.Sprint("/route-", i), functions[i%len(functions)]
		s.Create(build.Trigger(path[1:], v1.HTTPTriggerSpec{Host: gateway.Host, Path: path, Methods: []string{http.MethodPost}, Targets: build.To(fn.Name)}))
		requests = append(requests, gateway.Post(path+"?ms=20", "order"))
	}
	scaleTo(1)
	for _, request := range requests {
		s.AwaitReply(request.Get(request.Target), call.Refused(http.StatusMethodNotAllowed, "method-not-allowed"))
	}
	loads := []*call.Load{s.StartMixedLoad(requests, 3)}
	for _, fn := range functions {
		s.AwaitReply(s.Service(fn.Name).Get("/show"), call.OK(""))
		loads = append(loads, s.StartLoad(s.Service(fn.Name).Post("/?stream&ms=200", "order"), 1))
	}

	scaleTo(4)
	gateways, system := addressesOf(readyGateways(t, s)), s.For(t)
	system.Namespace = cluster.SystemNamespace
	awaitListed(system, "activator", gateways)
	subset := rechosenGateways(s, open.Name)
	if len(subset) != gatewaysPerService || !sets.New(gateways...).HasAll(subset...) {
		t.Errorf("The Service lists %v, want %d of %v", subset, gatewaysPerService, gateways)
	}
	for range 3 {
		if diff := cmp.Diff(subset, rechosenGateways(s, open.Name)); diff != "" {
			t.Errorf("The subset changed (-first +later):\n%s", diff)
		}
	}
	s.AwaitSuccesses(loads[0], routes/2)

	scaleTo(1)
	old := readyGateways(t, s)[0]
	s.MustKubectl("rollout", "restart", "deployment/gateway", "--namespace", cluster.SystemNamespace)
	s.AwaitGone(&old)
	awaitListed(s, open.Name, addressesOf(readyGateways(t, s)))
	for _, load := range loads {
		s.ExpectNoFailure(load)
	}
}

// rechosenGateways takes all but one gateway from a Service, and returns those that the repair gives it.
func rechosenGateways(s *sandbox.Sandbox, service string) []string {
	slice := &publicSlices(s, service)[0]
	s.Update(slice, func() { slice.Endpoints = slice.Endpoints[:1] })
	s.AwaitState(slice, true, func() any { return len(slice.Endpoints) > 1 })
	return listed(s, service)
}

//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

func TestHardLimitsHoldAcrossGateways(t *testing.T) {
	t.Parallel()
	const maxPods, maxRequestsPerPod = 3, 10
	s := sandbox.New(t)
	fn := build.Cold(build.Node("capped", worker))
	fn.Spec.Scaling.MaxPods, fn.Spec.Scaling.MaxRequestsPerPod = new(int32(maxPods)), maxRequestsPerPod
	s.Deploy(build.Environment(v1.RuntimeNode, maxPods+1), fn)
	request, pods, gateways := s.Route(fn), s.WatchPods(cluster.OfFunction(fn.Name)), s.GatewayPods()
	if len(gateways) < 2 {
		t.Fatalf("The gateways are %v, want two", gateways)
	}
	s.AwaitPods(cluster.InPool("node"), maxPods+1)

	var burst []call.Request
	for i := range 60 {
		burst = append(burst, request.Get("/?ms=2000").Via(gateways[i%len(gateways)]))
	}
	busiest := 0
	for _, reply := range call.AtOnce(t.Context(), burst...) {
		busiest = max(busiest, reportOf(s, reply).InFlight)
	}
	if busiest != maxRequestsPerPod {
		t.Errorf("The most calls in one pod were %d, want %d", busiest, maxRequestsPerPod)
	}
	if seen := cluster.Names(pods.Seen()); len(seen) != maxPods {
		t.Errorf("The function has had the pods %v, want %d", seen, maxPods)
	}
}

func TestOverloadIsRefusedAndContained(t *testing.T) {
	t.Parallel()
	const queueDepth, uploadBytes = 8, 32 << 20
	s := sandbox.New(t)
	slow := build.Node("slow", `export default async (req, res) => {
  if (req.url === "/hold") return void res.write("holding");
  let bytes = 0;
  for await (const chunk of req) bytes += chunk.length;
  res.end(String(bytes));
};`)
	slow.Spec.Scaling = v1.Scaling{MaxPods: new(int32(1)), MaxRequestsPerPod: 1, QueueDepth: new(int32(queueDepth))}
	bystander := build.Node("bystander", says("fine"))
	s.Deploy(build.Environment(v1.RuntimeNode, 1), slow, bystander)
	request := s.Route(slow)
	load := s.StartLoad(s.Route(bystander), 1)
	before := gatewayMemory(t, s, time.Time{})

	holder, err := request.Get("/hold").Open(t.Context())
	s.Must(err)
	defer holder.Body.Close()
	upload := request.Post("/", strings.Repeat("x", uploadBytes))
	uploads := make(chan call.Reply, queueDepth+1)
	for range queueDepth + 1 {
		go func() { uploads <- upload.Do(t.Context()) }()
	}
	if excess := <-uploads; excess.Succeeded() {
		t.Fatal("An upload got into the pod while another call held it")
	}

	// The pod is still held, so no refusal can have waited for it.
	for range 20 {
		for _, reply := range call.AtOnce(t.Context(), slices.Repeat([]call.Request{request}, 25)...) {
			s.Must(reply.Check(call.Refused(http.StatusServiceUnavailable, "overloaded")))
			if reply.Header.Get("Retry-After") == "" {
				t.Fatal("A refusal has no Retry-After")
			}
		}
	}
	if grown := gatewayMemory(t, s, time.Now()) - before; grown > queueDepth*uploadBytes/2 {
		t.Errorf("The gateways grew by %d MiB, as if they held the waiting bodies", grown>>20)
	}
	s.ExpectNoFailure(load)

	s.Must(holder.Body.Close())
	for range queueDepth {
		s.Must((<-uploads).Check(call.OK(strconv.Itoa(uploadBytes))))
	}
}

// gatewayMemory sums the gateways' working sets, once the kubelet has sampled each after the given time.
func gatewayMemory(t *testing.T, s *sandbox.Sandbox, after time.Time) (total int64) {
	t.Helper()
	gateways, err := s.Cluster.Pods(t.Context(), cluster.SystemNamespace, cluster.OfComponent("gateway"))
	s.Must(err)
	for _, gateway := range cluster.Ready(gateways) {
		memory, err := s.Cluster.MemoryOf(t.Context(), &gateway, "gateway", after)
		s.Must(err)
		total += memory.WorkingSetBytes
	}
	return total
}

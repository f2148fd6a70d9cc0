package gateway

import (
	"net/http"
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// push announces a pod as the controller does.
func (f *fixture) push(sks *v1.ServerlessService, pod index.Endpoint) {
	f.services.Answer(demand.Answer{UID: sks.UID, Pods: []demand.Pod{{UID: pod.TargetRef.UID, Address: pod.HostPort(pod.Port)}}})
}

func TestPodThatItsAgentDeniesGetsNoRequest(t *testing.T) {
	f, sks := newFixture(t), function("fn")
	f.denied.Store("gone", true)
	f.expose(sks, f.pod("gone", func(http.ResponseWriter, *http.Request) { t.Error("The pod that took over the address was called") }))
	result := f.startGet("/")
	f.awaitQueued(sks, 1)
	f.push(sks, f.namedPod("live"))
	testutil.Check(t, "Reply", ok("live"), receive(t, result))
}

func TestConfirmationLapses(t *testing.T) {
	f, sks := newFixture(t), function("fn", startTimeout(time.Millisecond))
	f.expose(sks, f.pod("pod", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }))
	got := f.get("/")
	testutil.Check(t, "Reply while the agent confirms the pod", ok(""), got)
	f.denied.Store("pod", true)
	eventually(t, "the agent is asked again", func() bool {
		got = f.get("/")
		return got != ok("")
	})
	testutil.Check(t, "Reply once it denies it", reply{Status: 503, Error: "unreachable"}, got)
}

func TestPushedAddressesAgainstSlices(t *testing.T) {
	type step func(*fixture, *v1.ServerlessService, index.Endpoint)
	var (
		pushed  step = (*fixture).push
		ready   step = func(f *fixture, sks *v1.ServerlessService, pod index.Endpoint) { f.set(sks, pod) }
		unready step = func(f *fixture, sks *v1.ServerlessService, pod index.Endpoint) { f.set(sks, notReady(pod)) }
		leaving step = func(f *fixture, sks *v1.ServerlessService, pod index.Endpoint) {
			pod.Conditions.Terminating = new(true)
			f.set(sks, notReady(pod))
		}
		unlisted step = func(f *fixture, sks *v1.ServerlessService, _ index.Endpoint) { f.set(sks) }
		misaimed step = func(f *fixture, _ *v1.ServerlessService, pod index.Endpoint) { f.push(function("other"), pod) }
	)
	served, refused := ok("pod"), reply{Status: 503, Error: "start-timeout"}
	for _, test := range []struct {
		name  string
		steps []step
		want  reply
	}{
		{"a push is enough", []step{pushed}, served},
		{"a slice that lags does not undo it", []step{pushed, unlisted}, served},
		{"a slice confirms it", []step{pushed, ready}, served},
		{"it may come before the kubelet's probe", []step{unready, pushed, unready}, served},
		{"a slice overrules it", []step{pushed, leaving}, refused},
		{"once confirmed it must stay ready", []step{pushed, ready, unready}, refused},
		{"once confirmed it follows the slices", []step{pushed, ready, unlisted}, refused},
		{"a late push does not revive a pod", []step{ready, leaving, pushed}, refused},
		{"a repeated push adds no second pod", []step{pushed, pushed, ready, pushed, unlisted}, refused},
		{"a push for another service", []step{misaimed}, refused},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			sks, pod := function("fn", startTimeout(0)), f.namedPod("pod")
			f.expose(sks)
			for _, step := range test.steps {
				step(f, sks, pod)
			}
			testutil.Check(t, "Reply", test.want, f.get("/"))
		})
	}
}

func TestControllersRefusalEndsOnlyAHopelessWait(t *testing.T) {
	f, arrivals := newFixture(t), make(chan held, 10)
	sks := function("fn", hardLimit(1))
	refusal := demand.Answer{UID: sks.UID, Refusal: "LoadFailed"}
	f.expose(sks, f.pod("pod", holding("pod", arrivals)))
	f.startGet("/")
	receive(t, arrivals)
	result := f.startGet("/")
	f.awaitQueued(sks, 1)

	f.services.Answer(refusal)
	testutil.Check(t, "Calls that wait for the busy pod", 1, f.queued(sks))
	f.set(sks)
	f.services.Answer(refusal)
	testutil.Check(t, "With no pod", reply{Status: 503, Error: "cannot-start"}, receive(t, result))
}

func TestRemovedPodIsLeftWithNoConnection(t *testing.T) {
	f, arrivals := newFixture(t), make(chan held, 10)
	sks := function("fn")
	pod, open := f.watchedPod("pod", holding("pod", arrivals))
	f.expose(sks, pod)
	long := f.startGet("/")
	h := receive(t, arrivals)
	short := f.startGet("/")
	close(receive(t, arrivals).release)
	receive(t, short)
	testutil.Check(t, "Connections, one of them idle", 2, open.Load())

	f.set(sks, notReady(pod))
	eventually(t, "the idle connection is closed", func() bool { return open.Load() == 1 })
	close(h.release)
	testutil.Check(t, "The call in flight", ok("pod"), receive(t, long))
	eventually(t, "the last connection is closed", func() bool { return open.Load() == 0 })
}

package gateway

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestLeastLoadedPodIsChosen(t *testing.T) {
	f, arrivals := newFixture(t), make(chan held, 10)
	f.expose(function("fn"), f.pod("a", holding("a", arrivals)), f.pod("b", holding("b", arrivals)))
	f.startGet("/")
	busy := receive(t, arrivals).pod
	for range 4 {
		result := f.startGet("/")
		h := receive(t, arrivals)
		if h.pod == busy {
			t.Fatalf("A call went to the busy pod %q, while the other was idle", busy)
		}
		close(h.release)
		receive(t, result)
		f.awaitInFlight(function("fn"), 1)
	}
}

func TestQueueIsBoundedAndInOrder(t *testing.T) {
	f, arrivals := newFixture(t), make(chan held, 10)
	sks := function("fn", hardLimit(1), queueDepth(3))
	f.expose(sks)
	var results []<-chan reply
	for i := range 3 {
		results = append(results, f.startGet(fmt.Sprint("/", i)))
		f.awaitQueued(sks, i+1)
	}
	got, header := f.dial().send("GET /")
	testutil.Check(t, "One too many", reply{Status: 503, Error: "overloaded"}, got)
	testutil.Check(t, "Retry-After", "1", header.Get("Retry-After"))

	f.set(function("other"), f.namedPod("other"))
	f.route("other", pathOnly("/other"))
	testutil.Check(t, "Another function", ok("other"), f.get("/other"))

	f.set(sks, f.pod("pod", holding("pod", arrivals)))
	for i, result := range results {
		h := receive(t, arrivals)
		testutil.Check(t, "The next to arrive", fmt.Sprint("/", i), h.path)
		f.awaitQueued(sks, 2-i)
		close(h.release)
		testutil.Check(t, "Reply", ok("pod"), receive(t, result))
	}
}

func TestClientThatLeavesGivesUpItsPlace(t *testing.T) {
	f := newFixture(t)
	sks := function("fn", hardLimit(1), queueDepth(1))
	f.expose(sks)
	ctx, leave := context.WithCancel(t.Context())
	f.start(f.request(http.MethodGet, "/", nil).WithContext(ctx))
	f.awaitQueued(sks, 1)
	leave()
	f.awaitQueued(sks, 0)
	f.set(sks, f.namedPod("pod"))
	testutil.Check(t, "The next call", ok("pod"), f.get("/"))
}

func TestRecreatedServiceInheritsNothing(t *testing.T) {
	f, arrivals := newFixture(t), make(chan held, 10)
	sks := function("fn", hardLimit(1))
	f.expose(sks, f.pod("old", holding("old", arrivals)))
	inFlight := f.startGet("/")
	h := receive(t, arrivals)
	waiting := f.startGet("/")
	f.awaitQueued(sks, 1)

	successor := sks.DeepCopy()
	successor.UID = "successor"
	f.set(successor, f.namedPod("new"))
	testutil.Check(t, "The call that waited", reply{Status: 503, Error: "target-missing"}, receive(t, waiting))
	testutil.Check(t, "A new call", ok("new"), f.get("/"))
	close(h.release)
	testutil.Check(t, "The call in flight", ok("old"), receive(t, inFlight))
}

func TestHardLimitHoldsAcrossGateways(t *testing.T) {
	const calls, limit = 12, 2
	sks, arrivals := function("fn", hardLimit(limit)), make(chan held, calls)
	forwarder, owner := newPair(t, sks)
	pod := owner.pod("pod", holding("pod", arrivals))
	forwarder.set(sks, pod)
	owner.set(sks, pod)

	var results []<-chan reply
	for range calls / 2 {
		results = append(results, forwarder.startGet("/"), owner.startGet("/"))
	}
	for left := calls; left > 0; left -= limit {
		owner.awaitQueued(sks, left-limit)
		for _, h := range []held{receive(t, arrivals), receive(t, arrivals)} {
			close(h.release)
		}
	}
	for _, result := range results {
		testutil.Check(t, "Reply", ok("pod"), receive(t, result))
	}
}

func TestHardLimitHoldsWhenReadinessFlaps(t *testing.T) {
	f, arrivals := newFixture(t), make(chan held, 10)
	sks, pod := function("fn", hardLimit(1)), f.pod("pod", holding("pod", arrivals))
	f.expose(sks, pod)
	f.startGet("/first")
	first := receive(t, arrivals)
	f.startGet("/second")
	f.awaitQueued(sks, 1)

	f.set(sks, notReady(pod))
	f.set(sks, pod)
	testutil.Check(t, "Calls that wait while the pod is still full", 1, f.queued(sks))
	close(first.release)
	testutil.Check(t, "The next to arrive", "/second", receive(t, arrivals).path)
}

func TestForwarding(t *testing.T) {
	sks := function("fn", hardLimit(1))
	t.Run("happens once, even if the gateways disagree", func(t *testing.T) {
		forwarder, owner := newPair(t, sks)
		owner.setPeers(forwarder.name)
		owner.set(sks, owner.namedPod("pod"))
		testutil.Check(t, "Reply", ok("pod"), forwarder.get("/"))
	})
	t.Run("is skipped when the owner is down", func(t *testing.T) {
		forwarder, owner := newPair(t, sks)
		forwarder.owners.PeerPort = owner.deadPod("owner").Port
		forwarder.set(sks, forwarder.pod("pod", echo))
		got, _ := forwarder.dial().sendRaw("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody")
		testutil.Check(t, "Reply", ok("body"), got)
	})
	t.Run("is skipped with no hard limit", func(t *testing.T) {
		forwarder, _ := newPair(t, sks)
		forwarder.set(function("fn"), forwarder.namedPod("pod"))
		testutil.Check(t, "Reply", ok("pod"), forwarder.get("/"))
	})
	t.Run("keeps the owner's refusal", func(t *testing.T) {
		forwarder, owner := newPair(t, sks)
		owner.remove(sks)
		testutil.Check(t, "Reply", reply{Status: 503, Error: "target-missing"}, forwarder.get("/"))
	})
}

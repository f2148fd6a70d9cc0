package gateway

import (
	"net/http"
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// split gives "fn-candidate" a share of the calls to "fn", and routes every path to "fn".
func (f *fixture) split(percent int32, pods ...index.Endpoint) {
	sks := function("fn")
	sks.Spec.Split = &v1.Split{Service: "fn-candidate", Percent: percent, StepKey: "rollout"}
	f.trials.SetService(index.KeyOf(sks), sks)
	f.expose(sks, pods...)
}

func (f *fixture) byName(name string) *http.Request {
	r := testutil.Must(http.NewRequestWithContext(f.t.Context(), http.MethodGet, f.activator.URL, nil))
	r.Host = name + "." + namespace
	return r
}

func TestSplitCoversRoutesAndNames(t *testing.T) {
	f := newFixture(t)
	released := f.namedPod("released")
	f.split(100, released)
	testutil.Check(t, "While the gateway does not know the candidate", ok("released"), f.get("/"))

	f.set(function("fn-candidate"), f.namedPod("candidate"))
	testutil.Check(t, "By route", ok("candidate"), f.get("/"))
	testutil.Check(t, "By name", ok("candidate"), f.do(f.byName("fn")))
	testutil.Check(t, "Fates", fates{Succeeded: 2}, fatesOf(f))

	f.split(0, released)
	testutil.Check(t, "With no share", ok("released"), f.get("/"))
	testutil.Check(t, "By its own name", ok("candidate"), f.do(f.byName("fn-candidate")))
	testutil.Check(t, "Fates after calls that are no part of the share", fates{Succeeded: 2}, fatesOf(f))
}

func TestSplitGivesTheCandidateItsShare(t *testing.T) {
	f := newFixture(t)
	f.split(10, f.namedPod("released"))
	f.set(function("fn-candidate"), f.namedPod("candidate"))
	for range 1000 {
		f.get("/")
	}
	// The bounds are more than six standard deviations from the mean.
	if got := fatesOf(f).Succeeded; got < 40 || got > 165 {
		t.Errorf("The candidate got %d of 1000 calls, want about 100", got)
	}
}

func TestForwardedCallIsSplitOnceAndCountsInEachStep(t *testing.T) {
	candidate := function("fn-candidate", hardLimit(1))
	forwarder, owner := newPair(t, candidate)
	owner.set(candidate, owner.namedPod("candidate"))
	for _, f := range []*fixture{forwarder, owner} {
		f.split(100)
		f.try("fn", "canary")
	}
	testutil.Check(t, "Reply", ok("candidate"), forwarder.get("/"))
	counted := map[string]int64{}
	for _, count := range append(forwarder.trials.Snapshot(), owner.trials.Snapshot()...) {
		counted[count.Step] += count.Succeeded.Count()
	}
	testutil.Check(t, "Calls in each step", map[string]int64{"canary": 1, "rollout": 1}, counted)
}

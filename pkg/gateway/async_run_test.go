package gateway

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/storage/storagetest"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/async"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

func TestWhichRepliesAreRetried(t *testing.T) {
	f := newAsyncFixture(t)
	for name, test := range map[string]struct {
		answer   func(http.ResponseWriter, run)
		attempts int
		want     reply
	}{
		"server-error": {failing(500), 3, reply{Status: 500, Body: "no"}},
		"own-503":      {failing(503), 3, reply{Status: 503, Body: "no"}},
		"too-many":     {failing(429), 3, reply{Status: 429, Body: "no"}},
		"bad-request":  {failing(400), 1, reply{Status: 400, Body: "no"}},
		"redirect":     {failing(302), 1, reply{Status: 302, Body: "no"}},
		"no-reply":     {func(http.ResponseWriter, run) { panic(http.ErrAbortHandler) }, 3, reply{Status: 502, Error: "call-failed"}},
		"broken-off":   {func(w http.ResponseWriter, _ run) { w.Header().Set("Content-Length", "10") }, 3, reply{Status: 502, Error: "call-failed"}},
		"long-retry-after": {func(w http.ResponseWriter, r run) {
			w.Header().Set("Retry-After", "999999")
			failing(429)(w, r)
		}, 1, reply{Status: 429, Body: "no"}},
	} {
		runs := f.serve(asyncFunction(name, nil), test.answer)
		call := f.call(name, "work")
		testutil.Check(t, name, test.want, f.await(call, callapi.Failed).reply)
		for attempt := range test.attempts {
			got := receive(t, runs)
			testutil.Check(t, name, fmt.Sprintf("%s/%d work", call.ID, attempt+1), got.attempt()+" "+got.body)
		}
		f.awaitCounts(name, callapi.Counts{Failed: 1})
		testutil.Check(t, "Further attempts at "+name, 0, len(runs))
	}
}

func TestADeadLetterKeepsAllButItsCredentialsAndCanBeRetried(t *testing.T) {
	f := newAsyncFixture(t)
	var isMended atomic.Bool
	runs := f.serve(asyncFunction("hook", func(s *v1.AsyncSpec) { s.Retry.Attempts = new(int32(2)) }), func(w http.ResponseWriter, r run) {
		if !isMended.Load() || r.Header.Get(stoke.AttemptHeader) == "3" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	body := strings.Repeat("x", 1<<20)
	call := f.call("hook", body, "Authorization: old", "Cookie: a=b", "X-Hub-Signature-256: signed")
	f.await(call, callapi.Failed)
	testutil.Check(t, "The credentials of each attempt", []string{"old", "old"}, []string{receive(t, runs).Header.Get("Authorization"), receive(t, runs).Header.Get("Authorization")})
	testutil.Check(t, "What was removed", []string{"Authorization", "Cookie"}, testutil.Must(f.calls.Get(t.Context(), call.Ref)).Request.RemovedHeaders)

	isMended.Store(true)
	testutil.Must(async.Retry(t.Context(), f.calls, call.Ref, http.Header{"Authorization": {"new"}}, async.SettingsOf(nil, 0)))
	f.await(call, callapi.Succeeded)
	receive(t, runs)
	last := receive(t, runs)
	testutil.Check(t, "The last attempt", []string{call.ID + "/4", "new", "", "signed", "true"},
		[]string{last.attempt(), last.Header.Get("Authorization"), last.Header.Get("Cookie"), last.Header.Get("X-Hub-Signature-256"), fmt.Sprint(last.body == body)})
	f.awaitCounts("hook", callapi.Counts{})
	_, err := async.Retry(t.Context(), f.calls, call.Ref, nil, async.SettingsOf(nil, 0))
	testutil.CheckError(t, err, callapi.ErrWrongState.Error())
}

func TestADelayedCallHoldsUpNoOther(t *testing.T) {
	f := newAsyncFixture(t)
	runs := f.serve(asyncFunction("hook", func(s *v1.AsyncSpec) { s.MaxInFlight = new(int32(1)) }), echoing)
	tomorrow, sent := f.call("hook", "tomorrow", "X-Stoke-Delay: 24h"), time.Now()
	soon := f.call("hook", "soon", "X-Stoke-Delay: 500ms")
	f.await(soon, callapi.Succeeded)
	if waited := time.Since(sent); waited < 500*time.Millisecond {
		t.Error("The call ran after only", waited)
	}
	testutil.Check(t, "The state of the other", http.StatusAccepted, f.await(tomorrow, callapi.Delayed).Status)
	f.awaitCounts("hook", callapi.Counts{Delayed: 1})

	testutil.Must(async.Cancel(t.Context(), f.calls, tomorrow.Ref, async.SettingsOf(nil, 0)))
	testutil.Check(t, "Once it is cancelled", reply{Status: http.StatusGone, Error: "call-cancelled"}, f.await(tomorrow, callapi.Cancelled).reply)
	f.awaitCounts("hook", callapi.Counts{})
	testutil.Check(t, "Runs", 1, len(runs))
}

func TestABacklogKeepsToMaxInFlightAndDelaysNoOtherFunction(t *testing.T) {
	f := newAsyncFixture(t)
	release := make(chan struct{})
	busy := asyncFunction("busy", func(s *v1.AsyncSpec) { s.MaxInFlight = new(int32(3)) })
	runs := f.serve(busy, untilClosed(release))
	f.serve(function("idle"), echoing)
	var calls []accepted
	for i := range 20 {
		calls = append(calls, f.call("busy", fmt.Sprint(i)))
	}
	f.await(f.call("idle", ""), callapi.Succeeded)
	f.awaitCounts("busy", callapi.Counts{Running: 3, Queued: 17})
	f.await(calls[2], callapi.Running)
	f.await(calls[3], callapi.Queued)

	for _, call := range []accepted{calls[0], calls[19]} {
		testutil.Must(async.Cancel(t.Context(), f.calls, call.Ref, async.SettingsOf(nil, 0)))
		testutil.CheckError(t, f.calls.AnnounceCancel(t.Context(), call.Ref), "")
	}
	f.awaitCounts("busy", callapi.Counts{Running: 3, Queued: 15})
	eventually(t, "the next call has the place of the cancelled one", func() bool { return len(runs) == 4 })
	f.awaitInFlight(busy, 3)

	raised := busy.DeepCopy()
	raised.Spec.Async.MaxInFlight = new(int32(10))
	f.serve(raised, untilClosed(release))
	f.awaitCounts("busy", callapi.Counts{Running: 10, Queued: 8})
	close(release)
	f.awaitCounts("busy", callapi.Counts{})
	f.await(calls[0], callapi.Cancelled)
	f.await(calls[18], callapi.Succeeded)
}

func TestWaitingUsesUpNoAttempt(t *testing.T) {
	f := newAsyncFixture(t)
	sks := asyncFunction("hook", func(s *v1.AsyncSpec) { s.Retry.Attempts = new(int32(1)) })
	sks.Status.Limits.StartTimeout.Duration = 20 * time.Millisecond
	f.set(sks)
	call := f.call("hook", "work")
	f.awaitQueued(sks, 1)
	f.awaitQueued(sks, 0)
	f.await(call, callapi.Queued)
	f.remove(sks)
	f.awaitCounts("hook", callapi.Counts{Queued: 1})

	again := function("hook")
	again.UID = "another"
	runs := f.serve(again, echoing)
	testutil.Check(t, "The attempt", call.ID+"/1", receive(t, runs).attempt())
	f.await(call, callapi.Succeeded)
}

func TestACallThatNeverFindsItsFunctionBecomesADeadLetter(t *testing.T) {
	f := withStore(newOffline(t, "gateway"), storagetest.Start(t, 1, nil))
	sks := asyncFunction("hook", func(s *v1.AsyncSpec) { s.MaxAge = "1s" })
	f.set(sks)
	call := f.call("hook", "work")
	f.remove(sks)
	f.dispatch()
	f.await(call, callapi.Failed)
	got := testutil.Must(f.calls.Get(t.Context(), call.Ref))
	if !strings.HasPrefix(got.Error, "maxAge has passed") || got.Attempts != 0 || string(got.Request.Body.Inline) != "work" {
		t.Errorf("The dead letter is %+v", got)
	}
}

func TestFollowUps(t *testing.T) {
	f := newAsyncFixture(t)
	large := strings.Repeat("r", 1<<20)
	f.serve(asyncFunction("first", func(s *v1.AsyncSpec) { s.OnSuccess = &v1.Target{Name: "second"} }), func(w http.ResponseWriter, _ run) {
		w.Header().Set("Content-Type", "text/csv")
		w.Write([]byte(large))
	})
	call := f.call("first", "", "Authorization: secret", "Traceparent: parent")
	f.awaitCounts("second", callapi.Counts{Queued: 1})

	runs := f.serve(asyncFunction("second", func(s *v1.AsyncSpec) { s.OnFailure = &v1.Target{Name: "second"} }), failing(http.StatusTeapot))
	source := func(r run) (values []string) {
		for _, name := range []string{"Content-Type", "Authorization", "Traceparent", stoke.SourceFunctionHeader, stoke.SourceCallIDHeader, stoke.SourceStatusHeader, stoke.SourceErrorHeader} {
			values = append(values, r.Header.Get(name))
		}
		return values
	}
	onSuccess, onFailure := receive(t, runs), receive(t, runs)
	testutil.Check(t, "onSuccess has the reply", true, onSuccess.body == large)
	testutil.Check(t, "Its headers", []string{"text/csv", "", "parent", "first", call.ID, "200", ""}, source(onSuccess))
	testutil.Check(t, "The headers of onFailure", []string{"text/plain; charset=utf-8", "", "parent", "second", onSuccess.Header.Get(stoke.CallIDHeader), "418", "the target replied 418 I'm a teapot"}, source(onFailure))

	// The function's onFailure is itself, and it fails again.
	f.awaitCounts("second", callapi.Counts{Failed: 2})
	testutil.Check(t, "Further runs", 0, len(runs))
}

func TestCallsWaitWhileResultsFillTheNamespace(t *testing.T) {
	f := newAsyncFixture(t)
	f.nats.Configure(func(s *config.StoreSettings) { s.CallBytes = 1 << 20 })
	sks := asyncFunction("large", func(s *v1.AsyncSpec) { s.MaxInFlight = new(int32(1)) })
	f.set(sks)
	first, second := f.call("large", ""), f.call("large", "")
	runs := f.serve(sks, func(w http.ResponseWriter, _ run) { w.Write(make([]byte, 5<<20)) })
	if got := f.await(first, callapi.Succeeded); len(got.Body) > 3<<20 || got.header.Get(stoke.TruncatedHeader) != "true" {
		t.Errorf("A reply of five times the limit has %d bytes, and the headers %v", len(got.Body), got.header)
	}
	f.await(second, callapi.Running)
	testutil.Check(t, "Runs", 1, len(runs))
	testutil.CheckError(t, f.calls.Purge(t.Context(), "large", []callapi.State{callapi.Succeeded}), "")
	f.await(second, callapi.Succeeded)
}

func TestATerminatingGatewayFinishesItsCallsAndHandsOnTheRest(t *testing.T) {
	old := withStore(newOffline(t, "old"), storagetest.Start(t, 1, nil))
	terminate, _ := old.dispatch()
	release := make(chan struct{})
	oldRuns := old.serve(function("long"), untilClosed(release))
	old.route("missing", v1.HTTPTriggerSpec{Prefix: "/", Async: v1.AsyncAlways})
	waiting := old.accept("missing.example.com", "/", "")
	running := old.call("long", "done")
	receive(t, oldRuns)

	terminated := make(chan struct{})
	go func() { terminate(); close(terminated) }()
	next := withStore(newOffline(t, "next"), old.nats)
	longRuns, missingRuns := next.serve(function("long"), echoing), next.serve(function("missing"), echoing)
	next.dispatch()
	testutil.Check(t, "The call that was waiting", waiting.ID+"/1", receive(t, missingRuns).attempt())
	close(release)
	receive(t, terminated)
	testutil.Check(t, "The call that was running", ok("done"), next.await(running, callapi.Succeeded).reply)
	testutil.Check(t, "Its repeats", 0, len(longRuns))
}

func TestAnotherGatewayRepeatsTheCallsOfOneThatCrashed(t *testing.T) {
	t.Parallel()
	crashing := withStore(newOffline(t, "crashing"), storagetest.Start(t, 1, nil))
	_, crash := crashing.dispatch()
	sks := asyncFunction("hook", func(s *v1.AsyncSpec) { s.Retry.Attempts = new(int32(2)) })
	first := crashing.serve(sks, untilClosed(nil))
	call := crashing.call("hook", "work")
	receive(t, first)
	crash()

	next := withStore(newOffline(t, "next"), crashing.nats)
	runs := next.serve(sks, failing(http.StatusInternalServerError))
	next.dispatch()
	testutil.Check(t, "The attempts after the crash", []string{call.ID + "/2", call.ID + "/3"}, []string{receive(t, runs).attempt(), receive(t, runs).attempt()})
	next.await(call, callapi.Failed)
}

func TestACallOutlastsARestartOfTheStore(t *testing.T) {
	t.Parallel()
	f := newAsyncFixture(t)
	release := make(chan struct{})
	runs := f.serve(function("hook"), untilClosed(release))
	large := strings.Repeat("x", 1<<20)
	running, delayed := f.call("hook", large), f.call("hook", "later", "X-Stoke-Delay: 2s")
	receive(t, runs)
	f.nats.Restart(0, func() { close(release) })
	testutil.Check(t, "The reply is whole", true, f.await(running, callapi.Succeeded).Body == large)
	f.await(delayed, callapi.Succeeded)
	f.awaitCounts("hook", callapi.Counts{})
	testutil.Check(t, "Runs after the first", 1, len(runs))
}

// In an upgrade, the store may restart while a gateway that is terminating still runs a call.
func TestALapsedLeaseIsLeftToAGatewayThatStillRunsIt(t *testing.T) {
	t.Parallel()
	old := withStore(newOffline(t, "old"), storagetest.Start(t, 1, nil))
	terminate, _ := old.dispatch()
	release := make(chan struct{})
	oldRuns := old.serve(function("long"), untilClosed(release))
	call := old.call("long", "done")
	receive(t, oldRuns)
	go terminate()

	next := withStore(newOffline(t, "next"), old.nats)
	runs := next.serve(function("long"), echoing)
	next.dispatch()
	// This call's delay ends after the lease has lapsed, and after the next gateway has asked about it.
	next.call("long", "other", "X-Stoke-Delay: "+(storage.CallLease+6*time.Second).String())
	stopped := time.Now()
	old.nats.Restart(0, func() {
		eventually(t, "the lease has lapsed", func() bool { return time.Since(stopped) > storage.CallLease })
	})
	testutil.Check(t, "The first call that the next gateway runs", "other", receive(t, runs).body)
	close(release)
	testutil.Check(t, "The result of the long one", ok("done"), next.await(call, callapi.Succeeded).reply)
}

// refusingOnce stands for a cluster in which another write of the call was under way, and then failed.
type refusingOnce struct {
	async.Store
	hasRefused *atomic.Bool
}

func (s refusingOnce) Replace(ctx context.Context, old, next *callapi.Call) error {
	if !s.hasRefused.Swap(true) {
		return callapi.ErrConflict
	}
	return s.Store.Replace(ctx, old, next)
}

func TestAResultIsWrittenAgainAfterAConflictThatChangedNothing(t *testing.T) {
	f := withStore(newOffline(t, "gateway"), storagetest.Start(t, 1, nil))
	f.set(function("hook"))
	call := f.call("hook", "")
	runner := async.Runner{
		Store:      refusingOnce{f.calls, new(atomic.Bool)},
		SettingsOf: func(string) async.Settings { return async.SettingsOf(nil, patience) },
		Serve:      func(_ *callapi.Call, w http.ResponseWriter, _ *http.Request) { w.Write([]byte("done")) },
		OnAttempt:  func(*callapi.Call, delivery.Result) {},
	}
	testutil.CheckError(t, runner.Run(t.Context(), testutil.Must(f.calls.Get(t.Context(), call.Ref)), 0), "")
	testutil.Check(t, "The result", ok("done"), f.read(call).reply)
}

func TestAForwardedAsyncCallOutlastsTheDrainOfItsPeer(t *testing.T) {
	sks := function("hook", hardLimit(1))
	forwarder, owner := newPair(t, sks)
	arrivals := make(chan held, 1)
	owner.set(sks, owner.pod("pod", holding("pod", arrivals)))
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
	request.Header.Set(stoke.CallIDHeader, "id")
	recorder, served := httptest.NewRecorder(), make(chan struct{})
	go func() {
		defer close(served)
		forwarder.serveStored(namespace, &callapi.Call{Ref: callapi.Ref{Function: "hook"}, Request: callapi.Request{Path: "/"}}, recorder, request)
	}()
	attempt := receive(t, arrivals)

	expired, cancel := context.WithCancel(t.Context())
	cancel()
	go owner.drainer.shutDown(expired, owner.peer.Config, []*http.Server{owner.public.Config})
	eventually(t, "the other ports have closed", func() bool { return owner.get("/%2E").Status == 0 })
	close(attempt.release)
	receive(t, served)
	testutil.Check(t, "The reply", "pod", recorder.Body.String())
}

func TestAsyncCallsOnAClusterOfStores(t *testing.T) {
	t.Parallel()
	f := withStore(newOffline(t, "gateway"), storagetest.Start(t, 3, nil))
	f.dispatch()
	runs := f.serve(asyncFunction("hook", nil), func(w http.ResponseWriter, r run) {
		if r.Header.Get(stoke.AttemptHeader) == "1" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	eventually(t, "the cluster takes calls", func() bool {
		return f.send(http.MethodPost, "hook.team", "/", nil, "X-Stoke-Async: true", "Idempotency-Key: k").Status == http.StatusAccepted
	})
	call := f.call("hook", "", "Idempotency-Key: k")
	f.await(call, callapi.Succeeded)
	testutil.Check(t, "The attempts", []string{call.ID + "/1", call.ID + "/2"}, []string{receive(t, runs).attempt(), receive(t, runs).attempt()})
}

func TestAnAsyncCallIsSplitAndJudgedWhenItRuns(t *testing.T) {
	f := newAsyncFixture(t)
	released := asyncFunction("hook", func(s *v1.AsyncSpec) { s.Retry.Attempts = new(int32(1)) })
	released.Spec.Split = &v1.Split{Service: "hook-candidate", Percent: 100, StepKey: "step"}
	f.trials.SetService(index.KeyOf(released), released)
	f.set(released)
	f.serve(function("hook-candidate"), failing(http.StatusInternalServerError))
	f.await(f.call("hook", ""), callapi.Failed)
	f.awaitCounts("hook", callapi.Counts{Failed: 1})
	outcomes := f.trials.Snapshot()[0].Outcomes
	testutil.Check(t, "Successes and failures in the step", []int64{0, 1}, []int64{outcomes.Succeeded.Count(), outcomes.Failed.Count()})
}

package gateway

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/async"
)

const hookHost = "hook.example.com"

func TestAnAsyncCallArrivesAsASynchronousOneWould(t *testing.T) {
	f := newAsyncFixture(t)
	runs := f.serve(function("hook"), func(w http.ResponseWriter, _ run) {
		w.Header().Set("Content-Type", "text/csv")
		w.Header().Set("Set-Cookie", "session=1")
		w.WriteHeader(http.StatusCreated)
		w.Write([]byte("done"))
	})
	f.route("hook", v1.HTTPTriggerSpec{Prefix: "/shops/{shop}", StripPrefix: true, Async: v1.AsyncOnRequest})
	send := func(isAsync bool) (reply, http.Header) {
		return f.dial().sendRaw("PUT /shops/tea/a%2Fb/{c}?x=1&y=%zz HTTP/1.1\r\nHost: Example.com:8080\r\nContent-Length: 4\r\nX-Request-Id: r\r\n" +
			"Authorization: Bearer secret\r\nLatin: \xe9\r\nMany: 1\r\nMany: 2\r\nX-Stoke-Attempt: 9\r\nX-Forwarded-For: 1.2.3.4\r\n" +
			"Connection: Private, X-Stoke-Call-Id\r\nPrivate: 1\r\nX-Stoke-Async: " + fmt.Sprint(isAsync) + "\r\n\r\nbody")
	}
	send(false)
	want := receive(t, runs)
	first, header := send(true)
	got := receive(t, runs)

	testutil.Check(t, "The status", http.StatusAccepted, first.Status)
	want.Header[stoke.CallIDHeader], want.Header[stoke.AttemptHeader] = header[stoke.CallIDHeader], []string{"1"}
	testutil.Check(t, "The headers", want.Header, got.Header)
	testutil.Check(t, "The rest", []string{"PUT", "Example.com:8080", "/a%2Fb/{c}?x=1&y=%zz", "body"}, []string{got.Method, got.Host, got.RequestURI, got.body})

	result := f.await(accepted{host: "example.com.", location: header.Get("Location")}, callapi.Succeeded)
	testutil.Check(t, "The result", reply{Status: http.StatusCreated, Body: "done"}, result.reply)
	testutil.Check(t, "Its headers", []string{"text/csv", ""}, []string{result.header.Get("Content-Type"), result.header.Get("Set-Cookie")})
	stored := testutil.Must(f.calls.Get(t.Context(), callapi.Ref{Function: "hook", ID: header.Get(stoke.CallIDHeader)}))
	testutil.Check(t, "The headers that are kept", http.Header{"X-Request-Id": {"r"}}, stored.Request.Header)
}

func TestWhichCallsAreAsync(t *testing.T) {
	f := newAsyncFixture(t)
	f.serve(function("hook"), echoing)
	for _, mode := range []v1.AsyncMode{"", v1.AsyncNever, v1.AsyncAlways, v1.AsyncOnRequest} {
		f.route("hook", v1.HTTPTriggerSpec{Path: "/mode" + string(mode), Async: mode})
	}
	f.route("missing", v1.HTTPTriggerSpec{Path: "/missing", Async: v1.AsyncAlways})
	for _, test := range []struct {
		host, path string
		headers    []string
		want       string
	}{
		{hookHost, "/mode", []string{"X-Stoke-Async: true", "X-Stoke-Delay: x"}, "200 "},
		{hookHost, "/modeNever", []string{"X-Stoke-Async: true"}, "200 "},
		{hookHost, "/modeAlways", []string{"X-Stoke-Async: false"}, "202 "},
		{hookHost, "/modeOnRequest", nil, "200 "},
		{hookHost, "/modeOnRequest", []string{"X-Stoke-Async: True"}, "202 "},
		{hookHost, "/missing", nil, "202 "},
		{"hook.team", "/", nil, "200 "},
		{"hook.team", "/", []string{"X-Stoke-Async: true", "X-Stoke-Delay: 0s"}, "202 "},
		{"nope.team", "/", []string{"X-Stoke-Async: true"}, "404 unknown-host"},
		{"hook.team", "/", []string{"X-Stoke-Async: yes"}, "400 bad-async"},
		{"hook.team", "/", []string{"X-Stoke-Delay: 1m"}, "400 bad-delay"},
		{hookHost, "/modeAlways", []string{"X-Stoke-Delay: 10"}, "400 bad-delay"},
		{hookHost, "/modeAlways", []string{"X-Stoke-Delay: -1s"}, "400 bad-delay"},
		{hookHost, "/modeAlways", []string{"X-Stoke-Delay: 721h"}, "400 bad-delay"},
		{hookHost, "/modeAlways", []string{"X-Stoke-Delay: 1s", "X-Stoke-Delay: 2s"}, "400 bad-delay"},
	} {
		got := f.send(http.MethodPost, test.host, test.path, nil, test.headers...)
		testutil.Check(t, fmt.Sprint(test.host, test.path, test.headers), test.want, fmt.Sprint(got.Status, " ", got.Error))
	}
	testutil.Check(t, "A preflight", ok(""), f.send(http.MethodOptions, hookHost, "/modeAlways", nil, "Origin: http://a", "Access-Control-Request-Method: POST").reply)
}

func TestBodiesOfEverySize(t *testing.T) {
	f := newAsyncFixture(t)
	f.serve(function("echo"), func(w http.ResponseWriter, r run) { w.Write([]byte(r.body + r.Header.Get("Extra"))) })
	text := func(size int) string { return strings.Repeat("0123456\xff\x00", size/9+1)[:size] }
	for _, size := range []int{0, 1, 32 << 10, 32<<10 + 1, 256 << 10, 256<<10 + 1, async.MaxBodyBytes} {
		if got := f.await(f.call("echo", text(size)), callapi.Succeeded); got.Body != text(size) || got.header.Get(stoke.TruncatedHeader) != "" {
			t.Errorf("A body of %d bytes came back with %d, and the headers %v", size, len(got.Body), got.header)
		}
	}
	if got := f.await(f.call("echo", text(async.MaxBodyBytes), "Extra: x"), callapi.Succeeded); got.Body != text(async.MaxBodyBytes) || got.header.Get(stoke.TruncatedHeader) != "true" {
		t.Errorf("A reply that is too long came back with %d bytes, and the headers %v", len(got.Body), got.header)
	}

	tooLarge := reply{Status: http.StatusRequestEntityTooLarge, Error: "body-too-large"}
	f.route("echo", v1.HTTPTriggerSpec{Prefix: "/", Async: v1.AsyncAlways})
	announced, _ := f.dial().send("POST /", fmt.Sprint("Content-Length: ", async.MaxBodyBytes+1), "Expect: 100-continue")
	testutil.Check(t, "A body that is announced", tooLarge, announced)
	testutil.Check(t, "One that is not", tooLarge, f.send(http.MethodPost, hookHost, "/", io.MultiReader(strings.NewReader(text(async.MaxBodyBytes+1)))).reply)
	broken, _ := f.dial().sendRaw("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\nnonsense\r\n")
	testutil.Check(t, "One that breaks off", reply{Status: http.StatusBadRequest, Error: "body-broken"}, broken)

	testutil.CheckError(t, f.calls.Purge(t.Context(), "echo", []callapi.State{callapi.Succeeded}), "")
	eventually(t, "nothing is left in the store", func() bool {
		used, _, err := f.calls.Space(t.Context())
		return used == 0 && err == nil
	})
}

func TestAFullNamespaceIsRefusedAndLosesNothing(t *testing.T) {
	f := newAsyncFixture(t)
	f.nats.Configure(func(s *config.StoreSettings) { s.CallBytes = 100 << 10 })
	slow, other := function("slow"), function("free")
	other.Namespace = "other"
	f.set(slow)
	f.serve(other, echoing)

	var stored int
	var last answer
	for ; stored < 100; stored++ {
		if last = f.send(http.MethodPost, "slow.team", "/", strings.NewReader(strings.Repeat("x", 10<<10)), "X-Stoke-Async: true"); last.Status != http.StatusAccepted {
			break
		}
	}
	testutil.Check(t, "Calls that fit", 9, stored)
	testutil.Check(t, "The next", reply{Status: http.StatusTooManyRequests, Error: "calls-full"}, last.reply)
	f.await(f.accept("free.other", "/", ""), callapi.Succeeded)

	runs := f.serve(slow, func(http.ResponseWriter, run) {})
	for range stored {
		receive(t, runs)
	}
	eventually(t, "there is room again", func() bool {
		return f.send(http.MethodPost, "slow.team", "/", strings.NewReader(strings.Repeat("x", 10<<10)), "X-Stoke-Async: true").Status == http.StatusAccepted
	})
}

func TestUploadsThatBeginTogetherKeepToTheLimit(t *testing.T) {
	f := newAsyncFixture(t)
	f.nats.Configure(func(s *config.StoreSettings) { s.CallBytes = 2 << 20 })
	f.set(function("hook"))
	var uploads []*connection
	for range 8 {
		c := f.dialAt(f.activator)
		got, _ := c.sendRaw("POST / HTTP/1.1\r\nHost: hook.team\r\nX-Stoke-Async: true\r\nExpect: 100-continue\r\nContent-Length: 600000\r\n\r\n")
		testutil.Check(t, "The reply before the body", http.StatusContinue, got.Status)
		uploads = append(uploads, c)
	}
	for _, c := range uploads {
		// The gateway may hang up on a body that it has refused.
		_, _ = c.Write(make([]byte, 600_000))
		if response, err := http.ReadResponse(c.reader, nil); err == nil {
			response.Body.Close()
		}
	}
	f.awaitCounts("hook", callapi.Counts{Queued: 3})
	eventually(t, "only their bodies are left", func() bool {
		used, _, err := f.calls.Space(t.Context())
		return used < 1_900_000 && err == nil
	})
}

func TestOnlyAsyncCallsNeedTheStore(t *testing.T) {
	f := newAsyncFixture(t)
	f.serve(function("hook"), echoing)
	earlier := f.call("hook", "")
	f.nats.Servers[0].Shutdown()
	down := reply{Status: http.StatusServiceUnavailable, Error: "store-unavailable"}
	testutil.Check(t, "An async call", down, f.send(http.MethodPost, "hook.team", "/", nil, "X-Stoke-Async: true").reply)
	testutil.Check(t, "A Location", down, f.read(earlier).reply)
	testutil.Check(t, "Any other call", ok("hi"), f.send(http.MethodPost, "hook.team", "/", strings.NewReader("hi")).reply)
}

func TestOneIdempotencyKeyIsOneCall(t *testing.T) {
	f := newAsyncFixture(t)
	second := withStore(newOffline(t, "second"), f.nats)
	runs := f.serve(function("hook"), echoing)
	second.set(function("hook"))

	var mu sync.Mutex
	var callers sync.WaitGroup
	answers := sets.New[string]()
	for i := range 200 {
		callers.Go(func() {
			got := []*asyncFixture{f, second}[i%2].send(http.MethodPost, "hook.team", "/", strings.NewReader("order"), "X-Stoke-Async: true", "Idempotency-Key: *.>")
			mu.Lock()
			defer mu.Unlock()
			answers.Insert(fmt.Sprint(got.Status, got.header.Get(stoke.CallIDHeader), got.header.Get("Location")))
		})
	}
	callers.Wait()
	call := f.call("hook", "order", "Idempotency-Key: *.>")
	testutil.Check(t, "The answers", []string{"202" + call.ID + call.location}, sets.List(answers))
	testutil.Check(t, "The result", ok("order"), f.await(call, callapi.Succeeded).reply)
	testutil.Check(t, "A repeat after the end", call.location, f.call("hook", "order", "Idempotency-Key: *.>").location)

	for body, header := range map[string]string{"another order": "Accept: */*", "order": "Authorization: mine"} {
		got := f.send(http.MethodPost, "hook.team", "/", strings.NewReader(body), "X-Stoke-Async: true", "Idempotency-Key: *.>", header)
		testutil.Check(t, "Another request with the key", reply{Status: http.StatusUnprocessableEntity, Error: "key-reused"}, got.reply)
	}
	f.awaitCounts("hook", callapi.Counts{})
	testutil.Check(t, "Runs", 1, len(runs))

	f.set(function("billing"))
	f.route("hook", v1.HTTPTriggerSpec{Prefix: "/", Async: v1.AsyncAlways})
	ids := sets.New(call.ID, f.call("billing", "order", "Idempotency-Key: *.>").ID, f.accept(hookHost, "/", "order", "Idempotency-Key: *.>").ID)
	testutil.Check(t, "Calls with that key to the function, to another and by a route", 3, ids.Len())
}

func TestARefusedRequestDoesNotUseUpItsKey(t *testing.T) {
	f := newAsyncFixture(t)
	f.serve(function("hook"), echoing)
	f.route("hook", v1.HTTPTriggerSpec{Prefix: "/", Async: v1.AsyncAlways})
	broken, _ := f.dial().sendRaw("POST / HTTP/1.1\r\nHost: " + hookHost + "\r\nIdempotency-Key: k\r\nTransfer-Encoding: chunked\r\n\r\nnonsense\r\n")
	testutil.Check(t, "The first request", "body-broken", broken.Error)
	testutil.Check(t, "The second", ok("whole"), f.await(f.accept(hookHost, "/", "whole", "Idempotency-Key: k"), callapi.Succeeded).reply)
}

func TestALocationOpensOnlyItsOwnCall(t *testing.T) {
	f := newAsyncFixture(t)
	runs := f.serve(function("hook"), echoing)
	f.route("hook", v1.HTTPTriggerSpec{Prefix: "/", Async: v1.AsyncAlways})
	mine, theirs, byName := f.accept(hookHost, "/", "mine"), f.accept(hookHost, "/", "theirs"), f.call("hook", "")
	f.await(mine, callapi.Succeeded)
	f.await(theirs, callapi.Succeeded)
	f.await(byName, callapi.Succeeded)

	path, key, _ := strings.Cut(mine.location, "?")
	unknown := reply{Status: http.StatusNotFound, Error: "unknown-call"}
	for name, guess := range map[string]accepted{
		"no key":             {host: hookHost, location: path},
		"a short key":        {host: hookHost, location: path + "?key=AAAA"},
		"another call's key": {host: hookHost, location: async.LocationPrefix + theirs.ID + "?" + key},
		"a wildcard":         {host: hookHost, location: async.LocationPrefix + "*?" + key},
		"another host":       {host: "other.example.com", location: mine.location},
		"the other port":     {host: byName.host + ".", location: byName.location},
	} {
		testutil.Check(t, "The reply to "+name, unknown, f.read(guess).reply)
	}
	testutil.Check(t, "A POST", http.StatusMethodNotAllowed, f.send(http.MethodPost, hookHost, mine.location, nil).Status)
	testutil.Check(t, "Requests that reached the function", 3, len(runs))
}

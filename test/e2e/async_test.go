//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/recorder"
	"stoke.dev/stoke/test/internal/sandbox"
)

// threeLeases is how many milliseconds a long call takes.
const threeLeases = "30000"

func TestAsyncCalls(t *testing.T) {
	t.Parallel()
	runDevelopers(t, map[string]func(*developer){
		"Express":   (*developer).takesOrdersLater,
		"Backlog":   (*developer).worksOffABacklog,
		"OneKey":    (*developer).repeatsARequest,
		"Recreated": (*developer).recreatesAFunctionUnderABacklog,
	})
}

type listedCall struct {
	ID, State string
	Attempts  int
	Causes    []string
}

func (d *developer) listCalls(function string, flags ...string) (calls []listedCall) {
	d.t.Helper()
	d.Must(json.Unmarshal([]byte(d.stoke(0, "", append([]string{"calls", "list", function, "--limit", "0", "--output", "json"}, flags...)...)), &calls))
	return calls
}

func (d *developer) awaitCalls(function string, want map[string]int) {
	d.t.Helper()
	d.Await("the calls of "+function, func() error {
		got := map[string]int{}
		for _, listed := range d.listCalls(function) {
			got[listed.State]++
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
}

func (d *developer) takesOrdersLater() {
	const name, order = "express-api", `{"item": "tea", "count": 2}`
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.stoke(0, "Ready", "deploy", d.app(name), "--route", "POST "+d.Host("shop")+"/orders", "--async", "--async-attempts", "2", "--idle-timeout", "1s")
	route := d.Gateway(d.Host("shop")).Post("/orders", order).WithHeader("Content-Type", "application/json")
	d.AwaitAtEveryGateway(route.WithHeader(stoke.DelayHeader, "soon"), call.Refused(http.StatusBadRequest, "bad-delay"))
	d.AwaitPods(cluster.OfFunction(name), 0)
	if reply := d.AwaitCallState(d.Accept(route), "Succeeded"); reply.Status != http.StatusCreated || !strings.HasPrefix(reply.Body, `{"receipt":"ey`) {
		d.t.Errorf("The result is %v, want a receipt", reply)
	}
	d.stoke(0, `{"receipt":"ey`, "invoke", name, "/orders", "--data", order, "--wait")
	d.stoke(0, `{"receipt":"ey`, "invoke", name, "/orders", "--data", order, "--wait", "--routed")

	d.stoke(5, "answered 500", "invoke", name, "/orders", "--data", `{"item": 1}`, "--header", "Authorization: Bearer hunter2", "--wait")
	delayed := strings.TrimSpace(d.stoke(0, "follow it with", "invoke", name, "--delay", "1h"))
	d.awaitCalls(name, map[string]int{"Succeeded": 3, "Failed": 1, "Delayed": 1})
	dead := d.listCalls(name, "--state", "failed")[0].ID
	if shown := d.stoke(0, "Authorization", "calls", "get", name, dead) + d.stoke(0, "", "calls", "get", name, dead, "--output", "yaml"); strings.Contains(shown, "hunter2") {
		d.t.Errorf("A credential is shown in:\n%s", shown)
	}
	d.stoke(0, `{"item": 1}`, "calls", "get", name, dead, "--request")
	d.stoke(0, "Internal Server Error", "calls", "get", name, dead, "--reply")
	d.stoke(0, "1 dead letter", "describe", name)
	d.stoke(0, `"deadLetters": 1`, "top", "--window", "1s", "--output", "json")
	d.stoke(1, "right to create Functions", "calls", "list", name, "--as", "stranger")
	d.stoke(1, `no function "typo"`, "calls", "list", "typo")

	d.stoke(1, "is not a dead letter", "calls", "retry", name, delayed)
	d.stoke(0, "Cancelled 1 call", "calls", "cancel", name, "--all")
	d.stoke(0, "no longer has Authorization", "calls", "retry", name, "--all")
	d.awaitCalls(name, map[string]int{"Succeeded": 3, "Failed": 1, "Cancelled": 1})
	if got := d.listCalls(name, "--state", "failed")[0]; got.ID != dead || got.Attempts != 4 {
		d.t.Errorf("After a retry, the dead letter is %+v, want %s with 4 attempts", got, dead)
	}
	d.stoke(0, "no more calls", "calls", "purge", name, "--state", "failed,succeeded")
	d.awaitCalls(name, map[string]int{"Cancelled": 1})

	d.stoke(0, "typo does not exist", "deploy", d.app(name), "--async=never", "--on-failure", "typo")
	d.Await("the route to answer by itself", func() error {
		if reply := route.Do(d.t.Context()); reply.Status != http.StatusCreated {
			return errors.New(reply.String())
		}
		return nil
	})
	d.stoke(0, "", "invoke", name, "--delay", "1h")
	d.stoke(0, "unfinished async call", "delete", name)
}

// worksOffABacklog holds each call until a pod is told to let go, so that it can count the pods and the calls.
func (d *developer) worksOffABacklog() {
	fn := build.Cold(build.Node("worker", `export default (req, res) => { if (req.url !== "/hold") res.end(); }`))
	fn.Spec.Async, fn.Spec.Scaling.TargetRequestsPerPod = &v1.AsyncSpec{MaxInFlight: new(int32(6))}, new(int32(2))
	d.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	async := d.AllowAsync(fn, d.Route(fn))
	for range 6 {
		d.Accept(async.Post("/hold", ""))
	}
	for range 30 {
		d.Accept(async.Post("/", ""))
	}
	d.AwaitPods(cluster.OfFunction(fn.Name), 3)
	d.awaitCalls(fn.Name, map[string]int{"Running": 6, "Queued": 30})
	d.stoke(0, "6 running, 30 queued", "describe", fn.Name)

	cancel := []string{"calls", "cancel", fn.Name}
	for _, running := range d.listCalls(fn.Name, "--state", "running") {
		cancel = append(cancel, running.ID)
	}
	d.stoke(0, "Cancelled 6 calls", cancel...)
	d.awaitCalls(fn.Name, map[string]int{"Cancelled": 6, "Succeeded": 30})
}

// asyncRecorder deploys a recorder, and returns an async call to it and a function that lists its attempts by call.
func asyncRecorder(t *testing.T, s *sandbox.Sandbox, name string) (async call.Request, attempts func() map[string][]string) {
	fn := recorder.Function(name)
	fn.Spec.Timeout = "2m"
	s.Deploy(fn)
	route := s.Route(fn)
	return s.AllowAsync(fn, route).WithHeader("Ce-Source", "async"), func() map[string][]string {
		all, err := recorder.Read(t.Context(), route)
		s.Must(err)
		byCall := map[string][]string{}
		for _, attempt := range all["async"] {
			id, number := attempt.AsyncCall()
			byCall[id] = append(byCall[id], number)
		}
		return byCall
	}
}

func (d *developer) repeatsARequest() {
	d.Create(build.Environment(v1.RuntimeNode, 1))
	ids := sets.New[string]()
	for _, name := range []string{"first", "second"} {
		async, attempts := asyncRecorder(d.t, d.Sandbox, name)
		var requests []call.Request
		for _, gateway := range d.GatewayPods() {
			requests = append(requests, slices.Repeat([]call.Request{async.Via(gateway).Post("/", "order").WithHeader(stoke.IdempotencyKeyHeader, "order-1")}, 100)...)
		}
		replies := call.AtOnce(d.t.Context(), requests...)
		id := replies[0].Header.Get(stoke.CallIDHeader)
		for _, reply := range replies {
			if reply.Status != http.StatusAccepted || reply.Header.Get("Location") != replies[0].Header.Get("Location") {
				d.t.Fatalf("One reply is %v, and another %v", replies[0], reply)
			}
		}
		d.awaitCalls(name, map[string]int{"Succeeded": 1})
		if diff := cmp.Diff(map[string][]string{id: {"1"}}, attempts()); diff != "" {
			d.t.Error("The runs (-want, +got):", diff)
		}
		ids.Insert(id)
	}
	if ids.Len() != 2 {
		d.t.Error("The same key on another function was the same call")
	}
}

func (d *developer) recreatesAFunctionUnderABacklog() {
	newFunction := func() *v1.Function {
		fn := build.Node("picky", `export default async (req, res) => {
			let body = "";
			for await (const chunk of req) body += chunk;
			setTimeout(() => res.writeHead(body === "good" ? 200 : 400).end("bad"), 100);
		}`)
		fn.Spec.Async = &v1.AsyncSpec{MaxInFlight: new(int32(1)), OnFailure: &v1.Target{Name: "picky"}}
		return fn
	}
	fn := newFunction()
	d.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	route := d.Route(fn)
	async := d.AllowAsync(fn, route)
	for range 20 {
		d.Accept(async.Post("/", "good"))
	}
	d.Delete(fn)
	d.AwaitAtEveryGateway(route.Post("/", "good"), call.Refused(http.StatusServiceUnavailable, "target-missing"))
	d.Accept(async.Post("/", "bad"))
	d.AwaitGone(&v1.ServerlessService{ObjectMeta: d.Named(fn.Name)})

	d.Deploy(newFunction())
	d.awaitCalls(fn.Name, map[string]int{"Succeeded": 20, "Failed": 2})
	if dead := d.listCalls(fn.Name, "--state", "failed"); dead[0].Attempts != 1 || dead[1].Attempts != 1 || !slices.Equal(dead[0].Causes, []string{"picky/Failed"}) {
		d.t.Errorf("The dead letters are %+v, want the call and its onFailure, with one attempt each", dead)
	}
}

// TestLongAsyncCalls disturbs the gateways, so it does not call t.Parallel.
func TestLongAsyncCalls(t *testing.T) {
	if err := cluster.CanCrash(); err != nil && os.Getenv("CI") != "true" {
		t.Skip("No container can be killed:", err)
	}
	s := sandbox.New(t)
	s.Create(build.Environment(v1.RuntimeNode, 1))
	async, attempts := asyncRecorder(t, s, "recorder")
	want := map[string][]string{}
	run := func(milliseconds string, wantAttempts []string, disturb func()) {
		t.Helper()
		var locations []call.Request
		for range 8 {
			locations = append(locations, s.Accept(async.Post("/?ms="+milliseconds, "")))
		}
		s.Await("the calls to start", func() error {
			if got := len(attempts()); got != len(want)+len(locations) {
				return fmt.Errorf("%d have", got)
			}
			return nil
		})
		disturb()
		for _, location := range locations {
			want[s.AwaitCallState(location, "Succeeded").Header.Get(stoke.CallIDHeader)] = wantAttempts
		}
		awaitComponent(t.Context(), s, "gateway")
		if diff := cmp.Diff(want, attempts()); diff != "" {
			t.Fatal("The attempts at each call (-want, +got):", diff)
		}
	}

	// Neither the lease nor the replacement of every gateway starts a call again.
	run(threeLeases, []string{"1"}, func() {
		s.MustKubectl("rollout", "restart", "deployment/gateway", "--namespace", cluster.SystemNamespace)
	})
	run("5000", []string{"1", "2"}, func() {
		for _, pod := range awaitComponent(t.Context(), s, "gateway") {
			s.Must(cluster.Crash(t.Context(), &pod, "gateway"))
		}
	})
}

// TestAFullNamespaceOfCalls changes config-store, so it does not call t.Parallel.
func TestAFullNamespaceOfCalls(t *testing.T) {
	d, neighbour := newDeveloper(t), newDeveloper(t)
	setting(t, d.Sandbox, "config-store").set("call-bytes", "2Mi")
	var requests []call.Request
	for _, each := range []*developer{d, neighbour} {
		fn := build.Cold(build.Node("hook", says("hook")))
		each.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
		requests = append(requests, each.AllowAsync(fn, each.Route(fn)).WithHeader(stoke.DelayHeader, "1h").Post("/", strings.Repeat("x", 400<<10)))
	}
	var accepted int
	for _, gateway := range d.GatewayPods() {
		d.Await("a 429", func() error {
			reply := requests[0].Via(gateway).Do(t.Context())
			if reply.Status == http.StatusAccepted {
				accepted++
			}
			if reply.Status != http.StatusTooManyRequests || !strings.Contains(reply.Body, "the 2Mi that call-bytes") {
				return errors.New(reply.String())
			}
			return nil
		})
	}
	d.awaitCalls("hook", map[string]int{"Delayed": accepted})
	neighbour.Accept(requests[1])

	d.stoke(0, "", "calls", "purge", "hook", "--state", "delayed")
	d.Await("room for a call", func() error {
		if reply := requests[0].Do(t.Context()); reply.Status != http.StatusAccepted {
			return errors.New(reply.String())
		}
		return nil
	})
}

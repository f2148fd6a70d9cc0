package gateway

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"knative.dev/pkg/network"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestRefusals(t *testing.T) {
	f := newFixture(t)
	workload := function("workload")
	workload.OwnerReferences = nil
	f.set(workload, f.namedPod("workload"))
	f.set(function("asleep", startTimeout(time.Millisecond)))
	f.set(function("slow", timeout(time.Millisecond)), f.pod("slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	f.set(function("broken"), f.pod("broken", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	for _, name := range []string{"missing", "workload", "asleep", "slow", "broken"} {
		f.route(name, v1.HTTPTriggerSpec{Prefix: "/" + name, Methods: []string{"PUT", "GET"}})
	}

	for _, test := range []struct {
		request                   string
		status                    int
		reason, retryAfter, allow string
	}{
		{"GET /slow/../admin", 400, "bad-path", "", ""},
		{"GET /slow/%2e%2E%2Fadmin", 400, "bad-path", "", ""},
		{"GET /slow/..%5Cadmin", 400, "bad-path", "", ""},
		{"GET /./slow", 400, "bad-path", "", ""},
		{"GET *", 400, "bad-path", "", ""},
		{"GET /healthz", 404, "no-route", "", ""},
		{"GET /metrics", 404, "no-route", "", ""},
		{"POST /slow", 405, "method-not-allowed", "", "GET, HEAD, PUT"},
		{"GET /broken", 502, "connection-failed", "", ""},
		{"GET /missing", 503, "target-missing", "1", ""},
		{"GET /workload", 503, "target-missing", "1", ""}, // The route is to a Function of that name.
		{"GET /asleep", 503, "start-timeout", "1", ""},
		{"GET /slow", 504, "timeout", "", ""},
	} {
		got, header := f.dial().send(test.request, "X-Request-Id: id")
		testutil.Check(t, test.request, reply{Status: test.status, Error: test.reason}, got)
		testutil.Check(t, "Retry-After, Allow and X-Request-Id of "+test.request,
			[]string{test.retryAfter, test.allow, "id"},
			[]string{header.Get("Retry-After"), header.Get("Allow"), header.Get("X-Request-Id")})
	}
}

func TestConnectionOutlivesARefusedBody(t *testing.T) {
	f := newFixture(t)
	f.expose(function("fn", startTimeout(time.Millisecond)))
	c := f.dial()
	for range 20 {
		got, header := c.sendRaw("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody")
		testutil.Check(t, "Reply", reply{Status: 503, Error: "start-timeout"}, got)
		if strings.EqualFold(header.Get("Connection"), "close") {
			c = f.dial()
		}
	}
}

func TestCallsByName(t *testing.T) {
	f := newFixture(t)
	sks := function("fn")
	sks.Status.ClusterIP = "10.96.0.7"
	f.set(sks, f.namedPod("pod"))
	call := func(address, host string) reply {
		r := f.request(http.MethodGet, "/", nil)
		r.URL.Host, r.Host = address, host
		r.Header.Set("X-Stoke-Service", "team/fn")
		return f.do(r)
	}
	activator, unknown := f.activator.Listener.Addr().String(), reply{Status: 404, Error: "unknown-host"}

	for _, host := range []string{"fn.team", "FN.team:80", "fn.team.svc", "fn.team.svc." + network.GetClusterDomainName() + ".", "10.96.0.7:80"} {
		testutil.Check(t, "The activator's reply to "+host, ok("pod"), call(activator, host))
		testutil.Check(t, "The public reply to "+host, reply{Status: 404, Error: "no-route"}, call(f.public.Listener.Addr().String(), host))
	}
	for _, host := range []string{"fn", "fn.other", "fn.team.example.com", "10.96.0.8"} {
		testutil.Check(t, "The activator's reply to "+host, unknown, call(activator, host))
	}
	f.remove(sks)
	testutil.Check(t, "By name, once deleted", unknown, call(activator, "fn.team"))
	testutil.Check(t, "By address, once deleted", unknown, call(activator, "10.96.0.7"))
}

func TestRoutesIgnoreTheHostsCaseAndPort(t *testing.T) {
	f := newFixture(t)
	f.set(function("fn"), f.namedPod("pod"))
	f.route("fn", v1.HTTPTriggerSpec{Host: "example.com", Path: "/"})
	got, _ := f.dial().send("GET /")
	testutil.Check(t, "Reply", ok("pod"), got)
}

func TestTunnelReachesOnlyTheNamespaceOfItsTicket(t *testing.T) {
	f, sks := newFixture(t), function("fn")
	f.expose(sks, f.namedPod("fn"))
	status := func(isRouted bool, namespace string) int {
		server := f.server(f.tunnelHandler(namespace, isRouted))
		server.Start()
		request := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil))
		request.Host = sks.Name + "." + sks.Namespace
		response := testutil.Must(server.Client().Do(request)) //nolint:bodyclose // It is closed below.
		return testutil.Must(response.StatusCode, response.Body.Close())
	}
	testutil.Check(t, "By route and by name, for its own namespace and for another", []int{200, 200, 403, 404}, []int{
		status(true, sks.Namespace), status(false, sks.Namespace), status(true, "other"), status(false, "other"),
	})
}

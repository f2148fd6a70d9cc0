package gateway

import (
	"net/http"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/gateway/internal/api"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/telemetry/usage"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/identity"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

func TestUsageOfEveryGatewayInOneNamespace(t *testing.T) {
	key := ticket.Key("key")
	serveAPI := func(f *fixture, peerPort int32) (port int32) {
		server := f.server(testutil.Must(api.NewHandler(api.Options{Tickets: key, CacheDir: t.TempDir(), Usage: usageSource{f.gateway, peerPort}})))
		server.TLS = testutil.Must(identity.New(gatewaySeed)).ServerTLS()
		server.StartTLS()
		return portOf(server.Listener.Addr())
	}
	a, b := newOffline(t, "a").listen(), newOffline(t, "b").listen()
	port := serveAPI(a, serveAPI(b, 0))
	a.setPeers("a", "b")
	read := func(scope ticket.Scope) (*usage.Report, error) {
		signed := testutil.Must(key.Sign(ticket.Ticket{Namespace: namespace, Scope: scope, Challenge: ticket.Challenge("secret"), Expires: time.Now().Add(time.Hour)}))
		return usage.Get(t.Context(), usageSource{a.gateway, port}.transportTo(endpoint("a", 0)), usage.Path, ticket.WithSecret(signed, "secret"))
	}

	others := function("theirs")
	others.Namespace = "other"
	for _, f := range []*fixture{a, b} {
		f.set(others)
		f.expose(function("fn"), f.pod("pod", func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"/": http.StatusNotFound, "/fail": http.StatusBadGateway}[r.URL.Path])
		}))
		f.get("/")
	}
	b.get("/fail")

	type counts struct {
		Function              string
		Pods                  int
		Calls, Errors, Binned int64
	}
	got := map[string][]counts{}
	for _, gateway := range testutil.Must(read(ticket.ScopeUsage)).Gateways {
		for _, s := range gateway.Services {
			got[gateway.Name] = append(got[gateway.Name], counts{s.Function, s.Pods, s.Calls, s.Errors, s.Buckets[len(s.Buckets)-1].Calls})
		}
	}
	testutil.Check(t, "Counts", map[string][]counts{"a": {{"fn", 1, 1, 0, 1}}, "b": {{"fn", 1, 2, 1, 2}}}, got)

	_, err := read(ticket.ScopeLogs)
	testutil.CheckError(t, err, "the ticket does not allow that")

	// Nothing listens at this address of the loopback network.
	lost := endpoint("lost", 0)
	lost.Addresses = []string{"127.0.0.2"}
	a.owners.Set([]index.Endpoint{lost})
	testutil.Check(t, "Missing", []string{"lost"}, testutil.Must(read(ticket.ScopeUsage)).Missing)
}

package gateway

import (
	"context"
	"net/http"
	"os"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"

	"stoke.dev/stoke/pkg/gateway/internal/access"
	"stoke.dev/stoke/pkg/gateway/internal/admit"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/canary"
	"stoke.dev/stoke/pkg/gateway/internal/observe"
	"stoke.dev/stoke/pkg/gateway/internal/policy"
	"stoke.dev/stoke/pkg/gateway/internal/route"
	"stoke.dev/stoke/pkg/gateway/internal/send"
	"stoke.dev/stoke/pkg/gateway/internal/service"
	"stoke.dev/stoke/pkg/gateway/internal/upstream"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

type gateway struct {
	name     string
	config   func() *config.Config
	timeouts clientTimeouts

	// These two are set by the watch method, because they read from its informers.
	routes *routes.Table
	guard  *access.Guard

	services *service.Registry
	trials   *canary.Trials
	owners   *admit.Owners
	reporter *demand.Reporter

	tally    *service.Tally
	peers    *upstream.Peers
	sender   *send.Sender
	observer *observe.Observer
}

// newGateway returns a gateway that is not yet complete: call its watch method before creating any handler.
func newGateway(ctx context.Context, name string, own *keys.Gateway, config func() *config.Config, timeouts clientTimeouts) *gateway {
	g := &gateway{
		name:     name,
		config:   config,
		timeouts: timeouts,
		trials:   canary.NewTrials(),
		owners:   &admit.Owners{Self: name, PeerPort: peerPort},
		tally:    service.NewTally(name),
		peers:    upstream.NewPeers(own.Identity),
	}
	g.services = service.NewRegistry(g.tally)
	g.reporter = demand.NewReporter(own.Identity.TLS(own.Controller), g.services.Answer)
	g.sender = send.NewSender(g.peers, timeouts.stall, logging.FromContext(ctx))
	g.observer = &observe.Observer{Metrics: observe.NewMetrics(telemetry.Meter(), g.services), AccessLog: observe.NewAccessLog(os.Stdout)}
	return g
}

// publicHandler serves HTTPTriggers and nothing else.
func (g *gateway) publicHandler() http.HandlerFunc {
	return g.routeHandler(metav1.NamespaceAll)
}

// activatorHandler serves the services' own URLs, to the callers that their NetworkPolicies admit.
func (g *gateway) activatorHandler() http.HandlerFunc {
	return g.handler(g.router().ByName, policy.Network(g.guard))
}

// peerHandler serves the calls that another gateway forwards.
func (g *gateway) peerHandler() http.HandlerFunc {
	return g.handler(g.router().FromPeer)
}

// tunnelHandler serves the holder of a ticket for a namespace. That user could change the function anyway, so no
// NetworkPolicy applies.
func (g *gateway) tunnelHandler(namespace string, isRouted bool) http.HandlerFunc {
	if isRouted {
		return g.routeHandler(namespace)
	}
	return g.handler(g.router().ByNameIn(namespace))
}

// routeHandler is the only way to a route, so that a route's policies hold however a request arrives.
func (g *gateway) routeHandler(namespace string) http.HandlerFunc {
	return g.handler(g.router().ByRoute(namespace))
}

func (g *gateway) router() route.Router {
	return route.Router{Routes: g.routes, Services: g.services, Trials: g.trials, Guard: g.guard}
}

// handler takes each request through the stages: route and split, the given policies, the policies of every call, admit and send.
func (g *gateway) handler(route call.Stage, policies ...call.Stage) http.HandlerFunc {
	stages := call.Chain(g.sender.Send, slices.Concat([]call.Stage{route, g.router().Split}, policies, []call.Stage{policy.Fission, policy.ValidUpgrade, g.owners.Admit})...)
	return func(w http.ResponseWriter, r *http.Request) {
		c := call.New(w, r, g.config().TrustedProxies)
		g.observer.Begin(c)
		defer func() { g.observer.End(c, g.config().AccessLog) }()
		if err := stages(c); err != nil {
			c.Refuse(err)
		}
	}
}

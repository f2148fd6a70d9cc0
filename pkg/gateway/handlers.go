package gateway

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"strings"

	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/access"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

type gateway struct {
	name     string
	config   func() *config.Config
	routes   *routes.Table
	services *registry
	guard    *access.Guard
	peers    *peers
	tally    *tally
	reporter *demand.Reporter
	proxy    *httputil.ReverseProxy
	timeouts clientTimeouts

	metrics   *metrics
	accessLog *zap.Logger
	tracer    trace.Tracer // nil if tracing is off
}

// newGateway returns a gateway that must be told to watch the cluster before it serves.
func newGateway(ctx context.Context, name string, own *keys.Gateway, config func() *config.Config) *gateway {
	g := &gateway{
		name:     name,
		config:   config,
		peers:    newPeers(name, own.Identity.TLS(own.Identity.Public)),
		tally:    newTally(name),
		timeouts: defaultClientTimeouts,
	}
	g.services = newRegistry(g.tally)
	g.metrics, g.accessLog = newMetrics(telemetry.Meter(), g.services), newAccessLog(os.Stdout)
	g.reporter = demand.NewReporter(own.Identity.TLS(own.Controller), g.services.answer)
	g.proxy = g.newProxy(ctx)
	return g
}

// servePublic serves HTTPTriggers and nothing else.
func (g *gateway) servePublic(w http.ResponseWriter, r *http.Request) {
	g.serveByRoute(w, r, metav1.NamespaceAll)
}

// serveByRoute refuses a request whose route lies outside the namespace.
func (g *gateway) serveByRoute(w http.ResponseWriter, r *http.Request, namespace string) {
	c := g.begin(r)
	defer g.end(c, r)
	if !routes.IsRoutable(c.match.Path) {
		c.refuse(w, errBadPath)
		return
	}
	match := g.routes.MatchRequest(hostOf(r), c.match.Path, r)
	if match.Trigger == nil {
		if len(match.Allowed) == 0 {
			c.refuse(w, errNoRoute)
			return
		}
		w.Header().Set("Allow", strings.Join(match.Allowed, ", "))
		c.refuse(w, errMethodNotAllowed)
		return
	}
	if namespace != metav1.NamespaceAll && namespace != match.Trigger.Namespace {
		c.refuse(w, errOtherNamespace)
		return
	}

	target := pickTarget(match.Trigger.Status.Route.Targets, rand.Int32N(100)) //nolint:gosec // It only spreads load.
	c.route = cmp.Or(match.Trigger.Status.Route.Path, match.Trigger.Status.Route.Prefix)
	c.sample = g.tally.trials.sampleRouted(match.Trigger, target)
	c.match = match
	c.service = g.services.byKey(types.NamespacedName{Namespace: match.Trigger.Namespace, Name: target.Name})
	if c.service == nil || target.Kind == v1.TargetKindFunction && !c.service.isFunction {
		c.sample.refused(false)
		c.refuse(w, errTargetMissing)
		return
	}
	g.call(w, r, c)
}

// servePeer serves what another gateway has routed and rewritten already.
func (g *gateway) servePeer(w http.ResponseWriter, r *http.Request) {
	c := g.begin(r)
	defer g.end(c, r)
	c.fromPeer, c.sample = true, g.tally.trials.sample(r.Header.Get(stepHeader))
	name, _ := cache.ParseObjectName(r.Header.Get(serviceHeader)) // A malformed name finds nothing.
	if c.service = g.services.byKey(name.AsNamespacedName()); c.service == nil {
		c.sample.refused(false)
		c.refuse(w, errTargetMissing)
		return
	}
	g.call(w, r, c)
}

func hostOf(r *http.Request) string {
	host := r.Host
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

// pickTarget takes a number below 100, which is what the weights add up to.
func pickTarget(targets []v1.WeightedTarget, n int32) v1.Target {
	for _, target := range targets {
		if n -= ptr.Deref(target.Weight, 100); n < 0 {
			return target.Target
		}
	}
	return v1.Target{}
}

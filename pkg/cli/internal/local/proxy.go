package local

import (
	"context"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/internal/routes"
)

// newHandler stands in for the gateway. It keeps the port open while processes come and go behind it.
func (s *Server) newHandler(ctx context.Context) http.Handler {
	specs := s.Routes
	if len(specs) == 0 {
		specs = []v1.HTTPTriggerSpec{{Prefix: "/"}}
	}
	table := routes.NewTable()
	for _, trigger := range manifest.HTTPTriggers("local", specs) {
		// Whatever host a route has on a cluster, here it is this machine.
		trigger.Spec.Host, trigger.Status.Route = "", &trigger.Spec
		table.Set(types.NamespacedName{Name: trigger.Name}, trigger)
	}
	transport := &http.Transport{DisableCompression: true, DisableKeepAlives: true}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		match := table.Match("", r.Method, r.URL.EscapedPath())
		if len(match.Allowed) > 0 {
			w.Header().Set("Allow", strings.Join(match.Allowed, ", "))
			http.Error(w, "No --route on this path takes this method.", http.StatusMethodNotAllowed)
			return
		} else if match.Trigger == nil {
			http.Error(w, "No --route matches this path.", http.StatusNotFound)
			return
		}
		p, err := s.acquire(ctx)
		if err != nil {
			http.Error(w, "The function did not load: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		defer p.calls.Done()
		// Otherwise the start of the reply would cut an upload that the function is still reading.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy := httputil.ReverseProxy{
			Rewrite:       func(r *httputil.ProxyRequest) { rewrite(r, p.address, match) },
			Transport:     transport,
			FlushInterval: -1,
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				http.Error(w, "The connection to the function broke before it replied.", http.StatusBadGateway)
			},
		}
		proxy.ServeHTTP(w, r)
	})
}

func rewrite(r *httputil.ProxyRequest, address string, match routes.Match) {
	path, _ := url.PathUnescape(match.Path) // net/http has checked the escapes.
	r.Out.URL = &url.URL{Scheme: "http", Host: address, Path: path, RawPath: match.Path, RawQuery: r.In.URL.RawQuery}
	r.SetXForwarded()
	if r.Out.Header.Get(routes.RequestIDHeader) == "" {
		r.Out.Header.Set(routes.RequestIDHeader, uuid.NewString())
	}
	routes.SetParameters(r.Out.Header, match.Parameters)
}

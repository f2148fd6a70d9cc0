package local

import (
	"context"
	"net/http"
	"net/http/httputil"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// newHandler stands in for the gateway. It keeps the port open while processes come and go behind it.
func (s *Server) newHandler(ctx context.Context) http.Handler {
	specs := s.Routes
	if len(specs) == 0 {
		specs = []v1.HTTPTriggerSpec{{Prefix: "/"}}
	}
	table := routes.NewTable(routes.NoSharing{})
	for _, trigger := range manifest.HTTPTriggers("local", specs) {
		// Whatever host a route has on a cluster, here it is this machine.
		trigger.Spec.Host, trigger.Status.Route = "", &trigger.Spec
		table.Set(types.NamespacedName{Name: trigger.Name}, trigger)
	}
	transport := &http.Transport{DisableCompression: true, DisableKeepAlives: true}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := routes.PathOf(r)
		if !routes.IsRoutable(path) {
			http.Error(w, "The path must start with / and have no . or .. segment.", http.StatusBadRequest)
			return
		}
		match := table.MatchRequest("", path, r)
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
		// Without full duplex, the start of the reply would cut off a request body that the function is still reading.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy := httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				routes.Forward(r, match.Path)
				routes.SetHeaders(r, &match, routes.RequestID(r.In), false)
				r.Out.URL.Host = p.address
			},
			ModifyResponse: func(*http.Response) error {
				// A nil value stops net/http from guessing a Content-Type for a reply that has none.
				w.Header()["Content-Type"] = nil
				return nil
			},
			Transport:     transport,
			FlushInterval: -1,
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				http.Error(w, "The connection to the function broke before it replied.", http.StatusBadGateway)
			},
		}
		proxy.ServeHTTP(w, r)
	})
}

package local

import (
	"context"
	"net/http"
	"net/http/httputil"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// newHandler stands in for the gateway. It keeps the port open while processes come and go behind it.
func (s *Server) newHandler(ctx context.Context, runners []*runner) http.Handler {
	router := newRouter(runners, s.Routes)
	http1 := &http.Transport{DisableCompression: true, DisableKeepAlives: true}
	h2c := &http.Transport{DisableCompression: true, DisableKeepAlives: true, Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		function, match := router.route(w, r)
		if function == nil {
			return
		}
		p, err := function.acquire(ctx)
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
				routes.SetHeaders(r, match, routes.RequestID(r.In), false)
				r.Out.URL.Host = p.address
			},
			ModifyResponse: func(*http.Response) error {
				// A nil value stops net/http from guessing a Content-Type for a reply that has none.
				w.Header()["Content-Type"] = nil
				return nil
			},
			Transport:     http1,
			FlushInterval: -1,
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				http.Error(w, "The connection to the function broke before it replied.", http.StatusBadGateway)
			},
		}
		if p.protocol == v1.ProtocolH2C {
			// A gRPC error is a reply of headers alone, which a flush would split in two. Streams are flushed regardless.
			proxy.Transport, proxy.FlushInterval = h2c, 0
		}
		proxy.ServeHTTP(w, r)
	})
}

// Package gateway reaches the gateways' API through the API server's Service proxy, with a ticket for the user's namespace.
// The user needs permissions only in that namespace.
package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport/websocket"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/pod/codeapi"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
	"stoke.dev/stoke/pkg/internal/trust/tunnel"
)

// CodeClient returns a client for the namespace's stored code. Its ticket lets it start requests for ticket.Lifetime.
func CodeClient(ctx context.Context, client *kube.Client) (*codeapi.Client, error) {
	signed, err := requestTicket(ctx, client)
	if err != nil {
		return nil, err
	}
	base, transport, err := connect(client)
	return &codeapi.Client{Transport: transport, URL: base, Ticket: signed}, err
}

// LogClient returns a client for the namespace's stored logs. Its ticket lets it start requests for ticket.Lifetime.
func LogClient(ctx context.Context, client *kube.Client) (*logapi.Client, error) {
	signed, err := requestScopedTicket(ctx, client, ticket.ScopeLogs)
	if err != nil {
		return nil, err
	}
	base, transport, err := connect(client)
	return &logapi.Client{Transport: transport, URL: base, Ticket: signed}, err
}

// connect returns the URL of the gateways' API, and the transport that reaches it.
func connect(client *kube.Client) (string, http.RoundTripper, error) {
	base, err := apiURL(client)
	if err != nil {
		return "", nil, err
	}
	transport, err := rest.TransportFor(client.Config)
	return base.String(), transport, err
}

// Transport returns a RoundTripper that sends every request to a gateway, whatever the URL's host. The gateway finds the
// namespace's function by its routes if isRouted is set, and otherwise by name.
func Transport(client *kube.Client, isRouted bool) http.RoundTripper {
	return &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, client, isRouted) },
		DisableCompression: true,
	}
}

func dial(ctx context.Context, client *kube.Client, isRouted bool) (net.Conn, error) {
	signed, err := requestTicket(ctx, client)
	if err != nil {
		return nil, err
	}
	target, err := apiURL(client)
	if err != nil {
		return nil, err
	}
	path := tunnel.PathByName
	if isRouted {
		path = tunnel.PathByRoute
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.JoinPath(path).String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(ticket.Header, signed)
	transport, holder, err := websocket.RoundTripperFor(client.Config)
	if err != nil {
		return nil, err
	}
	socket, err := websocket.Negotiate(transport, holder, request, tunnel.Protocol)
	if err != nil {
		return nil, fmt.Errorf("no gateway can be reached through the API server: %w; see %s", err, client.Scope.ListSystemPods())
	}
	conn, _ := tunnel.Open(socket)
	return conn, nil
}

func apiURL(client *kube.Client) (*url.URL, error) {
	server, _, err := rest.DefaultServerUrlFor(client.Config)
	if err != nil {
		return nil, err
	}
	return server.JoinPath("/api/v1/namespaces", kube.SystemNamespace, "services", "https:"+codeapi.Service+":https", "proxy"), nil
}

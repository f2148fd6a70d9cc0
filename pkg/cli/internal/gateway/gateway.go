// Package gateway reaches the gateways' API through the API server's Service proxy, with a ticket for the user's namespace.
// The user needs only the permission to create Functions in that namespace.
package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport/websocket"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/pod/codeapi"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
	"stoke.dev/stoke/pkg/internal/trust/tunnel"
)

// ErrNoTicket means that the cluster issued no ticket. Trying again does not help.
var ErrNoTicket = errors.New("the cluster gave no ticket for Stoke's API")

// CodeClient returns a client for the namespace's stored code. Its ticket lets it start requests for ticket.Lifetime.
func CodeClient(ctx context.Context, client *kube.Client) (*codeapi.Client, error) {
	signed, err := requestTicket(ctx, client)
	if err != nil {
		return nil, err
	}
	base, err := apiURL(client)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(client.Config)
	return &codeapi.Client{Transport: transport, URL: base.String(), Ticket: signed}, err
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

// requestTicket gets a ticket by creating a Function as a dry run, so nothing is stored. The API server authorizes the
// user, and the webhook returns the signed ticket in its refusal.
func requestTicket(ctx context.Context, client *kube.Client) (string, error) {
	secret := rand.Text()
	request := &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: "ticket-request", Annotations: map[string]string{ticket.RequestKey: ticket.Challenge(secret)}}}
	_, err := client.Stoke.Functions(client.Namespace).Create(ctx, request, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch cause, isIssued := apierrors.StatusCause(err, ticket.Cause); {
	case isIssued:
		return ticket.WithSecret(cause.Message, secret), nil
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w, which takes the right to create Functions in the namespace %s: %w", ErrNoTicket, client.Namespace, err)
	case err == nil || apierrors.IsBadRequest(err):
		return "", fmt.Errorf("%w, so its Stoke may be older than this command: %w", ErrNoTicket, cmp.Or(err, errors.New("the request was admitted")))
	default:
		return "", err
	}
}

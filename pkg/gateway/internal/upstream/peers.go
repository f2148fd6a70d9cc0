package upstream

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	"stoke.dev/stoke/pkg/internal/trust/identity"
)

// Peers is the connections to the other gateways.
type Peers struct{ http1, http2 *http.Transport }

// NewPeers takes the identity that all gateways share.
func NewPeers(own *identity.Identity) *Peers {
	config := own.TLS(own.Public)
	return &Peers{http1: newPeerTransport(config, "http/1.1"), http2: newPeerTransport(config, "h2")}
}

func newPeerTransport(config *tls.Config, protocol string) *http.Transport {
	tlsDialer := &tls.Dialer{NetDialer: dialer, Config: config.Clone()}
	tlsDialer.Config.NextProtos = []string{protocol}
	transport := newTransport(func(ctx context.Context, address string) (net.Conn, error) {
		return tlsDialer.DialContext(ctx, "tcp", address)
	}, time.Minute)
	transport.DialTLSContext, transport.ForceAttemptHTTP2 = transport.DialContext, true
	// Without pings, new calls would keep using a connection to a lost node. Connections to pods are not pinged, because
	// gRPC servers disconnect clients that ping too often.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 10 * time.Second}
	return transport
}

// PeerServerTLS is the configuration of the port at which a gateway takes its peers' requests.
func PeerServerTLS(own *identity.Identity) *tls.Config {
	config := own.TLS(own.Public)
	config.NextProtos = []string{"h2", "http/1.1"}
	return config
}

// RoundTrip sends a request to the gateway at an address. It uses the version of HTTP that the client did, since gRPC
// needs HTTP/2 all the way, and an upgrade needs HTTP/1.
func (p *Peers) RoundTrip(address string, r *http.Request) (*http.Response, error) {
	r.URL.Scheme, r.URL.Host = "https", address
	if r.ProtoMajor == 1 {
		return p.http1.RoundTrip(r)
	}
	return p.http2.RoundTrip(r)
}

// CloseIdleConnections should be called whenever the set of gateways changes. A draining gateway would otherwise have to
// close the connections itself, and might do so just as a request is sent.
func (p *Peers) CloseIdleConnections() {
	p.http1.CloseIdleConnections()
	p.http2.CloseIdleConnections()
}

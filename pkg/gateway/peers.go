package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

// peers are the gateways that are ready. A service with a hard limit is counted by one of them, its owner,
// and the others forward to it.
type peers struct {
	self         string
	port         int32
	http1, http2 *http.Transport
	ready        atomic.Pointer[[]index.Endpoint]
}

func newPeers(self string, config *tls.Config) *peers {
	p := &peers{self: self, port: peerPort, http1: newPeerTransport(config, "http/1.1"), http2: newPeerTransport(config, "h2")}
	p.set(nil)
	return p
}

func newPeerTransport(config *tls.Config, protocol string) *http.Transport {
	tlsDialer := &tls.Dialer{NetDialer: dialer, Config: config.Clone()}
	tlsDialer.Config.NextProtos = []string{protocol}
	transport := newTransport(func(ctx context.Context, address string) (net.Conn, error) {
		return tlsDialer.DialContext(ctx, "tcp", address)
	}, time.Minute)
	transport.DialTLSContext, transport.ForceAttemptHTTP2 = transport.DialContext, true
	// Or calls would go on joining a connection to a lost node. Pods get no pings, since gRPC servers punish them.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 10 * time.Second}
	return transport
}

// peerTLS is the configuration of the peer port.
func peerTLS(own *identity.Identity) *tls.Config {
	config := own.TLS(own.Public)
	config.NextProtos = []string{"h2", "http/1.1"}
	return config
}

func (p *peers) set(ready []index.Endpoint) {
	p.ready.Store(&ready)
	// One that is draining would otherwise have to close them under a request.
	p.http1.CloseIdleConnections()
	p.http2.CloseIdleConnections()
}

// owner uses a rendezvous hash, so a gateway that comes or goes moves only its own share of the services.
func (p *peers) owner(s *service) (owner *index.Endpoint) {
	var best uint64
	ready := *p.ready.Load()
	for i := range ready {
		if score := xxhash.Sum64String(string(s.uid) + ready[i].TargetRef.Name); owner == nil || score > best {
			owner, best = &ready[i], score
		}
	}
	return owner
}

// forward returns errNotSent if this gateway should serve the request itself.
func (p *peers) forward(r *http.Request, s *service) (*http.Response, error) {
	owner := p.owner(s)
	if owner == nil || owner.TargetRef.Name == p.self {
		return nil, errNotSent
	}
	forwarded := r.Clone(r.Context())
	forwarded.Trailer = r.Trailer
	forwarded.URL.Scheme, forwarded.URL.Host = "https", owner.HostPort(p.port)
	forwarded.Header.Set(serviceHeader, s.key.String())
	callOf(r).sample.label(forwarded.Header)
	// gRPC needs HTTP/2 all the way, and an upgrade needs HTTP/1.
	if !callOf(r).isHTTP1 {
		return p.http2.RoundTrip(forwarded)
	}
	return p.http1.RoundTrip(forwarded)
}

package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const (
	connectTimeout     = 2 * time.Second
	maxIdleConnections = 1024

	// A server that closes an idle connection races with the next request on it. A POST that loses that race
	// cannot be sent again, so the gateway closes well before the one second that is the least that servers wait.
	podIdleTimeout = 250 * time.Millisecond
)

// safeMethods may reach a function twice.
var safeMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace}

// errNotSent means that no connection was made, so the request can go elsewhere.
var errNotSent = errors.New("could not connect")

var (
	// A lost node closes no connection. Its kernel's silence ends one after 15 s, if all that was sent had arrived.
	dialer = &net.Dialer{
		Timeout:         connectTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 5},
	}

	// agents keeps no connection: an old one would say nothing about who has the address now.
	agents = &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true, MaxResponseHeaderBytes: routes.MaxReplyHeaderBytes}
)

// pod is where requests go. Its connections are its own, so they never outlive it into a reused address.
type pod struct {
	uid       types.UID
	address   string
	transport *http.Transport

	// confirmURL is empty for a pod that has no agent.
	confirmURL     string
	confirming     singleflight.Group
	confirmedUntil atomic.Pointer[time.Time]

	outage outage

	// These belong to the service, under its lock.
	inFlight  int32
	listed    bool
	suspended bool
	paused    bool
	removed   bool
	addedAt   time.Time
}

// podOptions are the same for all of a service's pods.
type podOptions struct {
	// agentPort is 0 for pods that have no agent.
	agentPort   int
	idleTimeout time.Duration
}

func newPod(uid types.UID, address string, options podOptions, protocol v1.Protocol) *pod {
	p := &pod{uid: uid, address: address, addedAt: time.Now()}
	p.transport = newTransport(p.dial, options.idleTimeout)
	if protocol == v1.ProtocolH2C {
		p.transport.Protocols = new(http.Protocols)
		p.transport.Protocols.SetUnencryptedHTTP2(true)
	}
	p.confirmedUntil.Store(&time.Time{})
	if options.agentPort != 0 {
		host, _, _ := net.SplitHostPort(address)
		p.confirmURL = "http://" + net.JoinHostPort(host, strconv.Itoa(options.agentPort)) + claim.ConfirmPath + string(uid)
	}
	return p
}

func newTransport(dial func(ctx context.Context, address string) (net.Conn, error), idleTimeout time.Duration) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := dial(ctx, address)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", errNotSent, err)
			}
			return conn, nil
		},
		MaxIdleConnsPerHost:    maxIdleConnections,
		IdleConnTimeout:        idleTimeout,
		DisableCompression:     true,
		MaxResponseHeaderBytes: routes.MaxReplyHeaderBytes,
	}
}

func (p *pod) isUsable() bool { return !p.suspended && !p.paused }

func (p *pod) roundTrip(r *http.Request) (*http.Response, error) {
	r.URL.Host = p.address
	// In HTTP/2, net/http sends any request with no body again after a PROTOCOL_ERROR, though it may have run.
	if r.Body == nil && p.transport.Protocols != nil && !slices.Contains(safeMethods, r.Method) {
		r.Body = io.NopCloser(http.NoBody)
	}
	response, err := p.transport.RoundTrip(r)
	p.outage.note(r.Context(), err)
	return response, err
}

// dial uses a connection only if the agent vouches for the moment at which it was made. So it cannot
// lead to another pod that has taken the address, nor to one that has finished draining.
func (p *pod) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil || p.confirmURL == "" {
		return conn, err
	}
	// A question that was already under way may have been asked too long ago.
	for connected := time.Now(); !connected.Before(*p.confirmedUntil.Load()); {
		if _, err, _ := p.confirming.Do("", func() (any, error) { return nil, p.confirm(context.WithoutCancel(ctx)) }); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}

func (p *pod) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.confirmURL, nil)
	if err != nil {
		return err
	}
	until := time.Now().Add(claim.ConfirmationTTL)
	response, err := agents.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusNoContent {
		return errors.New("the pod is draining or gone")
	}
	p.confirmedUntil.Store(&until)
	return nil
}

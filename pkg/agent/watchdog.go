package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/sockets"
)

const (
	sampleInterval = 3 * time.Second

	// hangMargin keeps a call that computes for its whole timeout from counting as a hang.
	hangMargin = 2 * time.Second
)

// watchForHang returns a *failureError once the function has stopped taking calls, and nil when ctx ends. It
// probes only a function that is being called.
func (p *pod) watchForHang(ctx context.Context, probe func(context.Context)) error {
	var answered chan struct{}
	var stalls stalls
	hasAnswered := false
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-answered:
			answered, hasAnswered = nil, true
			continue
		case <-ticks:
		}
		timeout, isServing := p.serving()
		if !isServing {
			continue
		}
		switch wasCalled, _ := p.activity.sample(); {
		case timeout == 0:
			// The claim did not say how long a call may compute.
		case answered == nil && wasCalled:
			answered, stalls = make(chan struct{}), newStalls()
			go func(done chan struct{}) { defer close(done); probe(ctx) }(answered)
		case answered != nil && p.isWorthReplacing(&stalls, timeout, hasAnswered):
			return &failureError{&claim.Failure{
				Cause: claim.CauseHang,
				Message: fmt.Sprintf("the function took no new call for longer than its timeout of %s, so its pod was replaced; "+
					"look for an endless loop or a blocking call, or raise the timeout", timeout),
				Time: time.Now(),
			}}
		}
	}
}

// stalls follows a pod's servers while a probe is unanswered. The probe may only be queued behind calls that each end in time.
type stalls struct {
	last       map[int]*sockets.Server
	advancedAt map[int]time.Time
}

func newStalls() stalls { return stalls{advancedAt: map[int]time.Time{}} }

// longerThan takes a new look, and returns the servers that have accepted and read nothing for that long.
func (s *stalls) longerThan(limit time.Duration, servers map[int]*sockets.Server) map[int]*sockets.Server {
	stalled := map[int]*sockets.Server{}
	for port, server := range servers {
		if server.HasAdvancedSince(s.last[port]) {
			s.advancedAt[port] = time.Now()
		} else if time.Since(s.advancedAt[port]) > limit {
			stalled[port] = server
		}
	}
	s.last = servers
	return stalled
}

// isWorthReplacing spares a program with one thread that is busy with a stream, and one that never answers a probe.
func (p *pod) isWorthReplacing(stalls *stalls, timeout time.Duration, hasAnswered bool) bool {
	servers := sockets.Servers(p.activity.proc)
	delete(servers, claim.ProbePort)
	delete(servers, claim.Port)
	stalled := stalls.longerThan(timeout+hangMargin, servers)
	// A loader's server answers a probe even during a stream.
	isLoader := p.hasLoaderInside()
	// This may be on another port than the function's, to which a loader passes calls on.
	for _, server := range stalled {
		if server.HasAbandonedRequest && (isLoader || !server.HasClient) {
			return true
		}
	}
	own := stalled[p.activity.port]
	return own != nil && len(stalled) == len(servers) && !own.HasClient && (isLoader || hasAnswered)
}

// probe returns once the function's server has closed a connection on which nothing was sent. That takes a turn
// of its event loop, but unlike a request it runs no handler and leaves no line in a log.
func (p *pod) probe(ctx context.Context) {
	conn, err := p.dialFunction(ctx)
	// A server that does not accept lets its backlog fill, and the kernel then drops the handshake.
	for errors.Is(err, syscall.ETIMEDOUT) {
		conn, err = p.dialFunction(ctx)
	}
	if err != nil {
		return
	}
	defer conn.Close()
	p.activity.own.Add(1)
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if conn.(*net.TCPConn).CloseWrite() == nil {
		_, _ = conn.Read(make([]byte, 1)) // Any outcome is an answer.
	}
}

func (p *pod) dialFunction(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(p.host, strconv.Itoa(p.activity.port)))
}

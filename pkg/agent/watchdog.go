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

// watchForHang returns a *failureError once the function has stopped accepting calls, or nil when ctx ends. It sends a
// probe only if the function has had a caller since the previous sample.
func (p *pod) watchForHang(ctx context.Context, probe func(context.Context)) error {
	var answered chan struct{}
	var stalls stallTracker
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
			// The function's timeout is unknown, so a long call cannot be told from a hang.
		case answered == nil && wasCalled:
			answered, stalls = make(chan struct{}), newStallTracker()
			go func(done chan struct{}) { defer close(done); probe(ctx) }(answered)
		case answered != nil && p.isHung(&stalls, timeout, hasAnswered):
			return &failureError{&claim.Failure{
				Cause: claim.CauseHang,
				Message: fmt.Sprintf("the function took no new call for longer than its timeout of %s, so its pod was replaced; "+
					"look for an endless loop or a blocking call, or raise the timeout", timeout),
				Time: time.Now(),
			}}
		}
	}
}

// stallTracker records when each of a pod's servers last made progress, while a probe is unanswered. An unanswered probe
// alone does not prove a hang: it may be queued behind calls that each finish within the timeout.
type stallTracker struct {
	last       map[int]*sockets.Server
	advancedAt map[int]time.Time
}

func newStallTracker() stallTracker { return stallTracker{advancedAt: map[int]time.Time{}} }

// longerThan records the servers' current state, and returns those that have accepted and read nothing for longer than
// limit.
func (s *stallTracker) longerThan(limit time.Duration, servers map[int]*sockets.Server) map[int]*sockets.Server {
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

// isHung reports whether a function with an unanswered probe has hung, so that its pod should be replaced. It avoids two
// false alarms: a single-threaded program that is busy streaming to a client, and a server that never answers probes, even
// when healthy.
func (p *pod) isHung(stalls *stallTracker, timeout time.Duration, hasAnswered bool) bool {
	servers := sockets.Servers(p.activity.proc)
	delete(servers, claim.ProbePort)
	delete(servers, claim.Port)
	stalled := stalls.longerThan(timeout+hangMargin, servers)
	// A loader's server answers probes even while it streams, so a connected client does not explain its silence.
	isLoader := p.hasLoaderInside()
	// Every port is checked, because a loader may forward calls to a server that listens on another port than the
	// function's.
	for _, server := range stalled {
		if server.HasAbandonedRequest && (isLoader || !server.HasClient) {
			return true
		}
	}
	own := stalled[p.activity.port]
	return own != nil && len(stalled) == len(servers) && !own.HasClient && (isLoader || hasAnswered)
}

// probe connects to the function, sends nothing, and returns once the server has closed the connection. The server needs a
// turn of its event loop to do that, but unlike a request, the probe runs no handler and is not logged.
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
		_, _ = conn.Read(make([]byte, 1)) // Data, EOF and an error all count as an answer.
	}
}

func (p *pod) dialFunction(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(p.host, strconv.Itoa(p.activity.port)))
}

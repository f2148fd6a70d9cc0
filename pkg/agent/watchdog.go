package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"

	"stoke.dev/stoke/pkg/internal/claim"
	"stoke.dev/stoke/pkg/internal/sockets"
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
	var askedAt time.Time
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
		case answered == nil && wasCalled:
			answered, askedAt = make(chan struct{}), time.Now()
			go func(done chan struct{}) { defer close(done); probe(ctx) }(answered)
		case answered != nil && time.Since(askedAt) > timeout+hangMargin && p.isWorthReplacing(hasAnswered):
			return &failureError{&claim.Failure{
				Cause: claim.CauseHang,
				Message: fmt.Sprintf("the function took no new call for longer than its timeout of %s, so its pod was replaced; "+
					"look for an endless loop or a blocking call, or raise the timeout", timeout),
				Time: time.Now(),
			}}
		}
	}
}

// isWorthReplacing is asked about a function whose probe is overdue. One with a single thread may only be busy
// with a stream, or with many calls that do end in time, and some servers never answer such a probe.
func (p *pod) isWorthReplacing(hasAnswered bool) bool {
	// Only the loaders of interpreters have a fingerprint, and their servers all answer.
	canAnswer := hasAnswered || p.runtime != nil && p.runtime.Fingerprint() != ""
	return sockets.HasAbandonedRequest(p.activity.proc) || canAnswer && !sockets.HasConnections(p.activity.proc, p.activity.port)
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

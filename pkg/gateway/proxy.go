package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"go.uber.org/zap"
	"knative.dev/pkg/logging"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

const forwardMargin = 5 * time.Second

type callKey struct{}

func callOf(r *http.Request) *call { return r.Context().Value(callKey{}).(*call) }

// call sends a routed request on, and returns when the reply has ended.
func (g *gateway) call(w http.ResponseWriter, r *http.Request, c *call) {
	if refusal := c.followFission(r); refusal != nil {
		c.refuse(w, refusal)
		return
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), callKey{}, c))
	defer cancel(nil)
	defer func() { c.done() }()
	c.cancel, c.writer = func(cause error) { cancel(cause); c.body.stop() }, w
	if r.ContentLength != 0 {
		c.body = &requestBody{reader: r.Body, writer: w, onStall: func() { c.cancel(errBodyStalled) }}
		defer c.body.stop()
		// A gRPC stream may be quiet for as long as it likes.
		if !c.service.speaksH2C() {
			c.body.stallTimeout = g.timeouts.stall
		}
	}
	g.proxy.ServeHTTP(w, r.WithContext(ctx))
}

// startReply runs once a function has answered, and after any 1xx reply, which resets the headers.
func startReply(response *http.Response) error {
	c := callOf(response.Request)
	// Only a peer's reply can still have this header.
	c.settle(outcome{response.StatusCode, response.Header.Get(stoke.ErrorHeader)})
	c.replyAsFission(response.Header)
	// Or net/http would guess a type for a reply that has none.
	c.writer.Header()["Content-Type"] = nil
	// A function may reply while it reads. HTTP/2 allows that anyway; HTTP/1 cannot then reuse the
	// connection, since the rest of the body may never be read.
	if c.body != nil && !c.body.ended.Load() && c.isHTTP1 {
		c.writer.Header().Set("Connection", "close")
		return http.NewResponseController(c.writer).EnableFullDuplex()
	}
	return nil
}

func (g *gateway) newProxy(ctx context.Context) *httputil.ReverseProxy {
	logger := logging.FromContext(ctx)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			c := callOf(r.In)
			c.rewrite(r, g.config().TrustedProxies)
			c.rewriteForFission(r)
			c.passTrace(r.Out.Header)
		},
		Transport:      g,
		ModifyResponse: startReply,
		BufferPool:     &buffers{},
		ErrorLog:       zap.NewStdLog(logger.Desugar()),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			c, reply := callOf(r), errConnectionFailed
			if cause := context.Cause(r.Context()); !errors.As(cmp.Or(cause, err), &reply) && cause == nil {
				logger.Infow("A call failed", "namespace", c.service.key.Namespace, "service", c.service.key.Name, "requestId", c.id, zap.Error(err))
			}
			if reply == errConnectionFailed && isClientsFault(r) {
				c.settle(abandoned)
			}
			// net/http takes a read that was cut short for the end of the connection.
			if c.body.stop() && c.isHTTP1 {
				w.Header().Set("Connection", "close")
			}
			c.refuse(w, reply)
		},
	}
}

// RoundTrip finds the request a pod. It tries again only when it could not connect, since then none of
// the request can have reached the function.
func (g *gateway) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	c := callOf(r)
	defer func() {
		if err != nil {
			c.sample.refused(isClientsFault(r))
		}
	}()
	limits := c.service.limits.Load()
	if limits.MaxRequestsPerPod > 0 && !c.fromPeer {
		// The owner keeps to both timeouts, unless its node has died.
		timeout := time.AfterFunc(limits.StartTimeout.Duration+limits.Timeout.Duration+forwardMargin, func() { c.cancel(errTimeout) })
		response, err := g.peers.forward(r, c.service)
		if timeout.Stop(); !errors.Is(err, errNotSent) {
			// The owner counts it, having alone seen when a pod was given it and how it ended.
			c.sample = nil
			return response, err
		}
	}

	c.sample.queue()
	isCold := c.service.enter()
	c.done = c.service.leave
	deadline := time.Now().Add(limits.StartTimeout.Duration)
	for retrying := false; ; retrying = true {
		p, err := c.service.acquire(r.Context(), deadline)
		// Each try moves this on, since a new pod may not listen yet.
		if isCold && !errors.Is(err, errOverloaded) {
			c.coldWait = time.Since(c.start)
		}
		if retrying && errors.Is(err, errStartTimeout) {
			return nil, errUnreachable
		} else if err != nil {
			return nil, err
		}
		timeout := time.AfterFunc(limits.Timeout.Duration, func() { c.cancel(errTimeout) })
		c.sample.send()
		response, err := p.roundTrip(r)
		timeout.Stop()
		if errors.Is(err, errNotSent) {
			c.sample.queue()
			c.service.suspend(p)
			c.service.release(p)
			if time.Now().After(deadline) {
				return nil, errUnreachable
			}
			continue
		}
		c.done = func() { c.service.release(p); c.service.leave() }
		if err == nil {
			c.sample.replied(response)
			response.Header.Del(stoke.ErrorHeader)
			response.Header.Set(routes.RequestIDHeader, c.id)
		}
		return response, err
	}
}

const bufferBytes = 32 << 10

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }

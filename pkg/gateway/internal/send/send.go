// Package send is the gateway's last stage. It sends a call to the pod or the peer that the admit stage has chosen, and
// relays the reply.
package send

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"time"

	"go.uber.org/zap"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
	"stoke.dev/stoke/pkg/gateway/internal/upstream"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// Sender is shared by all calls.
type Sender struct {
	proxy        *httputil.ReverseProxy
	logger       *zap.SugaredLogger
	stallTimeout time.Duration
}

// NewSender returns a Sender that gives up on a request whose body brings nothing for stallTimeout.
func NewSender(peers *upstream.Peers, stallTimeout time.Duration, logger *zap.SugaredLogger) *Sender {
	s := &Sender{logger: logger, stallTimeout: stallTimeout}
	s.proxy = &httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { attemptOf(r.In).rewrite(r) },
		Transport:      transport{peers},
		ModifyResponse: func(response *http.Response) error { return attemptOf(response.Request).startReply(response) },
		ErrorHandler:   s.handleError,
		BufferPool:     &buffers{},
		ErrorLog:       zap.NewStdLog(logger.Desugar()),
	}
	return s
}

// attempt is one try at sending a call. ReverseProxy's callbacks find it in the request's context.
type attempt struct {
	*call.Call
	cancelContext context.CancelCauseFunc

	// body is nil if the request has none.
	body *requestBody

	err error
}

type attemptKey struct{}

func attemptOf(r *http.Request) *attempt { return r.Context().Value(attemptKey{}).(*attempt) }

// Send is a call.Handler. Besides refusals it may return upstream.ErrNotSent. It has then read nothing of the request
// and written nothing of the reply, so the call can be sent elsewhere.
func (s *Sender) Send(c *call.Call) error {
	a := &attempt{Call: c}
	ctx, cancel := context.WithCancelCause(context.WithValue(c.Request.Context(), attemptKey{}, a))
	defer cancel(nil)
	a.cancelContext = cancel
	if c.Request.ContentLength != 0 {
		a.body = &requestBody{reader: c.Request.Body, writer: c.Writer, broken: &c.Unreadable, onStall: func() { a.cancel(reply.ErrBodyStalled) }}
		defer a.body.stop()
		// A gRPC stream may be quiet for as long as it likes.
		if c.Service.Object().Spec.Protocol != v1.ProtocolH2C {
			a.body.stallTimeout = s.stallTimeout
		}
	}
	// ReverseProxy does not close the client's body, so a later attempt can still read it.
	s.proxy.ServeHTTP(c.Writer, c.Request.WithContext(ctx))
	return a.err
}

func (a *attempt) cancel(cause *reply.Refusal) {
	a.cancelContext(cause)
	a.body.stop()
}

func (a *attempt) isHTTP1() bool { return a.Request.ProtoMajor == 1 }

type transport struct{ peers *upstream.Peers }

// RoundTrip implements http.RoundTripper. The timeout ends when the reply starts, so it cuts no stream.
func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	a := attemptOf(r)
	defer time.AfterFunc(a.Timeout, func() { a.cancel(reply.ErrTimeout) }).Stop()
	if a.Pod == nil {
		return t.peers.RoundTrip(a.PeerAddress, r)
	}
	response, err := a.Pod.RoundTrip(r)
	if err == nil {
		// Callers rely on this header to tell a gateway's refusal from the function's own reply.
		response.Header.Del(stoke.ErrorHeader)
		response.Header.Set(routes.RequestIDHeader, a.ID)
	}
	return response, err
}

// startReply runs when the final reply starts. The writer's headers are set here because each 1xx reply resets them.
func (a *attempt) startReply(response *http.Response) error {
	a.StartReply(response)
	// Otherwise net/http would guess a type for a reply that has none.
	a.Writer.Header()["Content-Type"] = nil
	// A function may reply while it still reads the body. HTTP/2 always allows that. HTTP/1 must be told to, and cannot
	// then reuse the connection, since the rest of the body may never be read.
	if a.body != nil && !a.body.ended.Load() && a.isHTTP1() {
		a.Writer.Header().Set("Connection", "close")
		return http.NewResponseController(a.Writer).EnableFullDuplex()
	}
	return nil
}

// handleError writes no reply. It leaves the error for Send to return.
func (s *Sender) handleError(w http.ResponseWriter, r *http.Request, err error) {
	a := attemptOf(r)
	cause := context.Cause(r.Context())
	switch refusal, isRefusal := errors.AsType[*reply.Refusal](cmp.Or(cause, err)); {
	case isRefusal:
		a.err = refusal
	case a.IsClientsFault(r.Context()):
		a.err = reply.ErrAbandoned
	case errors.Is(err, upstream.ErrNotSent):
		a.err = upstream.ErrNotSent
	default:
		a.err = reply.ErrConnectionFailed
		s.logger.Infow("A call failed", "namespace", a.Service.Key.Namespace, "service", a.Service.Key.Name, "requestId", a.ID, zap.Error(err))
	}
	// net/http treats an interrupted read as the end of the connection, so the client must not reuse it.
	if a.body.stop() && a.isHTTP1() {
		w.Header().Set("Connection", "close")
	}
}

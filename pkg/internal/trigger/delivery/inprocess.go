package delivery

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"runtime/debug"
)

// InProcess is a transport for a caller that is itself a gateway. It gives each request to the handler as it is, so the request
// must have the fields of one that a server has read.
type InProcess http.HandlerFunc

// RoundTrip implements http.RoundTripper.
func (handle InProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	reader, writer := io.Pipe()
	w := &pipedWriter{header: http.Header{}, body: writer, response: &http.Response{Body: reader, Request: r}, started: make(chan struct{})}
	// ReverseProxy reports a reply that breaks off by a panic, but only if it finds a server in the context.
	ctx := context.WithValue(r.Context(), http.ServerContextKey, &http.Server{}) //nolint:gosec // It never listens.
	go func() {
		defer func() {
			cause := recover()
			if cause == nil {
				w.WriteHeader(http.StatusOK)
				writer.Close()
				return
			}
			// As in a server, a panic ends only its own request. The same stored call would otherwise crash one process after another.
			if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
				log.Printf("panic serving a call: %v\n%s", cause, debug.Stack())
			}
			w.WriteHeader(http.StatusBadGateway)
			writer.CloseWithError(io.ErrUnexpectedEOF)
		}()
		handle(w, r.WithContext(ctx))
	}()
	<-w.started
	return w.response, nil
}

// pipedWriter fills in a response, and closes started once that has its status.
type pipedWriter struct {
	header   http.Header
	body     io.Writer
	response *http.Response
	started  chan struct{}
}

func (w *pipedWriter) Header() http.Header { return w.header }

func (w *pipedWriter) WriteHeader(status int) {
	if w.response.StatusCode == 0 && status >= http.StatusOK {
		w.response.StatusCode, w.response.Header = status, w.header.Clone()
		close(w.started)
	}
}

func (w *pipedWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

// Flush has nothing to do, because a pipe has no buffer.
func (*pipedWriter) Flush() {}

// EnableFullDuplex has nothing to do, because the request's body does not share a connection with the reply.
func (*pipedWriter) EnableFullDuplex() error { return nil }

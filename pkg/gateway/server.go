package gateway

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
)

const (
	maxHeaderBytes = 64 << 10

	// maxFrameBytes limits the memory that is allocated as soon as an HTTP/2 frame begins. The default is 1 MiB.
	maxFrameBytes = 32 << 10

	// clientIdleTimeout is longer than common load balancers' own, so that they close first.
	clientIdleTimeout = 11 * time.Minute
)

// clientTimeouts bound how long a client can hold a connection, or a place in a pod, by doing nothing.
type clientTimeouts struct {
	// header limits the time to read a request's whole header. stall limits each read of its body and each write of the
	// reply.
	header, stall time.Duration
}

var defaultClientTimeouts = clientTimeouts{header: 10 * time.Second, stall: time.Minute}

// newServer sets no ReadTimeout or WriteTimeout, which would cut streams.
func newServer(handler http.Handler, timeouts clientTimeouts, logger *zap.SugaredLogger) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           limitStalls(handler, timeouts.stall),
		Protocols:         &protocols,
		HTTP2:             &http.HTTP2Config{MaxReadFrameSize: maxFrameBytes, WriteByteTimeout: timeouts.stall},
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: timeouts.header,
		IdleTimeout:       clientIdleTimeout,
		ErrorLog:          zap.NewStdLog(logger.Desugar()),
	}
}

// limitStalls gives up on a client that stops reading the reply. Errors from setting a deadline are ignored: they mean
// that the connection has closed, which the next read or write reports.
func limitStalls(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		timed := &timedWriter{ResponseWriter: w, control: *http.NewResponseController(w), timeout: timeout}
		// After the handler returns, net/http still sends the end of the reply and, in HTTP/1, reads the rest of the body.
		// Both need a deadline.
		defer func() {
			timed.start()
			if r.ProtoMajor == 1 && r.ContentLength != 0 {
				_ = timed.control.SetReadDeadline(time.Now().Add(timeout))
			}
		}()
		next.ServeHTTP(timed, r)
	})
}

// timedWriter sets a write deadline only during each write. In HTTP/2, a deadline that stayed set would also end a quiet
// stream.
type timedWriter struct {
	http.ResponseWriter
	control http.ResponseController
	timeout time.Duration
}

func (w *timedWriter) start() { _ = w.control.SetWriteDeadline(time.Now().Add(w.timeout)) }
func (w *timedWriter) stop()  { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w *timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *timedWriter) Write(p []byte) (int, error) {
	w.start()
	defer w.stop()
	return w.ResponseWriter.Write(p)
}

func (w *timedWriter) FlushError() error {
	w.start()
	defer w.stop()
	return w.control.Flush()
}

func (w *timedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := w.control.Hijack()
	if err != nil {
		return nil, nil, err
	}
	return &timedConn{conn, w.timeout}, buffered, nil
}

// timedConn is a connection that has been upgraded.
type timedConn struct {
	net.Conn
	timeout time.Duration
}

func (c *timedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}

// CloseWrite lets ReverseProxy pass on a half-close.
func (c *timedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

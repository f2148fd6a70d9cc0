package gateway

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// BenchmarkWarmCall measures one call through the gateway's handler to a pod on loopback. Neither the client nor the
// pod allocates, so the allocations are the gateway's own and those of its connection to the pod.
func BenchmarkWarmCall(b *testing.B) {
	for _, test := range []struct {
		name, method, host, body string
		byName                   bool
		prepare                  func(*fixture, index.Endpoint)
		want                     int
	}{
		{name: "by route", method: http.MethodGet, want: http.StatusOK},
		{name: "by name", method: http.MethodGet, host: "fn.team", byName: true, want: http.StatusOK},
		{name: "with a body", method: http.MethodPost, body: strings.Repeat("a", 1023) + endOfBody, want: http.StatusOK},
		{name: "with a hard limit", method: http.MethodGet, want: http.StatusOK, prepare: func(f *fixture, pod index.Endpoint) { f.set(function("fn", hardLimit(1)), pod) }},
		{name: "to Fission", method: http.MethodGet, want: http.StatusOK, prepare: func(f *fixture, pod index.Endpoint) { f.set(inFission(function("fn")), pod) }},
		{name: "in a canary", method: http.MethodGet, want: http.StatusOK, prepare: func(f *fixture, _ index.Endpoint) { f.try("fn", "step") }},
		{name: "refused", method: http.MethodGet, host: "unknown.team", byName: true, want: http.StatusNotFound},
	} {
		b.Run(test.name, func(b *testing.B) {
			f := newFixture(b)
			pod := f.minimalPod()
			f.set(function("fn"), pod)
			f.route("fn", v1.HTTPTriggerSpec{Prefix: "/"})
			if test.prepare != nil {
				test.prepare(f, pod)
			}
			handler := f.public.Config.Handler
			if test.byName {
				handler = f.activator.Config.Handler
			}
			body := strings.NewReader(test.body)
			r := httptest.NewRequestWithContext(b.Context(), test.method, "/orders?page=2", body)
			r.Host, r.Header = test.host, http.Header{"Accept": {"*/*"}, "User-Agent": {"benchmark"}}
			w := &discardingWriter{header: http.Header{}}

			b.ReportAllocs()
			for b.Loop() {
				body.Reset(test.body)
				clear(w.header)
				if handler.ServeHTTP(w, r); w.status != test.want {
					b.Fatalf("The status is %d, want %d", w.status, test.want)
				}
			}
		})
	}
}

const endOfBody = "$"

// minimalPod answers each request without parsing it. A body must end with endOfBody.
func (f *fixture) minimalPod() index.Endpoint {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	f.t.Cleanup(func() { listener.Close() })
	answer := func(conn net.Conn) {
		f.t.Cleanup(func() { conn.Close() })
		buffer, reply := make([]byte, 4096), []byte("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
		for n, err := conn.Read(buffer); err == nil; n, err = conn.Read(buffer) {
			if bytes.HasPrefix(buffer[:n], []byte(http.MethodGet)) || bytes.HasSuffix(buffer[:n], []byte(endOfBody)) {
				_, _ = conn.Write(reply) // The next read fails too.
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	return endpoint("pod", portOf(listener.Addr()))
}

// discardingWriter has the methods that the gateway uses of net/http's own writer.
type discardingWriter struct {
	header http.Header
	status int
}

func (w *discardingWriter) Header() http.Header            { return w.header }
func (w *discardingWriter) WriteHeader(status int)         { w.status = status }
func (*discardingWriter) Write(p []byte) (int, error)      { return io.Discard.Write(p) }
func (*discardingWriter) SetReadDeadline(time.Time) error  { return nil }
func (*discardingWriter) SetWriteDeadline(time.Time) error { return nil }
func (*discardingWriter) EnableFullDuplex() error          { return nil }

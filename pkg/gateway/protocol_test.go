package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestH2CStreamsKeepTheirTrailers(t *testing.T) {
	sks := function("fn", hardLimit(10))
	sks.Spec.Protocol = v1.ProtocolH2C
	forwarder, owner := newPair(t, sks)
	owner.set(sks, owner.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Seen", r.Proto+" "+r.Header.Get("Te"))
		echoLines(w, r)
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}))
	for name, f := range map[string]*fixture{"direct": owner, "forwarded": forwarder} {
		transport := f.public.Client().Transport.(*http.Transport)
		transport.Protocols = new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
		body, writer := io.Pipe()
		r := f.request(http.MethodPost, "/", body)
		r.Header.Set("Te", "trailers")
		response := f.open(r)
		testutil.Check(t, name+": what the pod saw", "HTTP/2.0 trailers", response.Header.Get("X-Seen"))
		for _, line := range []string{"one\n", "two\n"} {
			testutil.Must(io.WriteString(writer, line))
			testutil.Check(t, name+": the echo", line, testutil.Must(response.ReadString('\n')))
		}
		writer.Close()
		testutil.Check(t, name+": the rest", "", string(testutil.Must(io.ReadAll(response.Reader))))
		testutil.Check(t, name+": trailers", http.Header{"Grpc-Status": {"0"}}, response.Trailer)
	}
}

func TestIdempotencyKeyDoesNotGetAPostRepeated(t *testing.T) {
	var calls atomic.Int32
	handler := func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Idempotency-Key")+r.Header.Get("X-Idempotency-Key") == "key" {
			calls.Add(1)
			panic(http.ErrAbortHandler)
		}
	}
	eachWay(t, handler, func(t *testing.T, f *fixture) {
		for _, header := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
			testutil.Check(t, "A GET that leaves a connection to reuse", ok(""), f.get("/"))
			got, _ := f.dial().send("POST /", header+": key")
			testutil.Check(t, "POST", reply{Status: 502, Error: "connection-failed"}, got)
			testutil.Check(t, "Calls with "+header, 1, calls.Swap(0))
		}
	})
}

func TestH2CResetDoesNotGetAPostRepeated(t *testing.T) {
	var calls atomic.Int32
	f := newFixture(t)
	// The pod sees HTTP/2's preface as a request, and takes over from there.
	pod := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = buffered.Discard(len("SM\r\n\r\n"))
		framer := http2.NewFramer(conn, buffered)
		_ = framer.WriteSettings()
		for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
			if frame.Header().Type == http2.FrameHeaders {
				if calls.Add(1) > 1 {
					return
				}
				_ = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeProtocol)
			}
		}
	}))
	defer pod.Close()
	sks := function("fn")
	sks.Spec.Protocol = v1.ProtocolH2C
	f.expose(sks, endpoint("pod", portOf(pod.Listener.Addr())))
	got, _ := f.dial().send("POST /")
	testutil.Check(t, "POST", reply{Status: 502, Error: "connection-failed"}, got)
	testutil.Check(t, "Calls", 1, calls.Load())
}

func TestH2CPodGetsAPostWithNoBody(t *testing.T) {
	f, sks := newFixture(t), function("fn")
	sks.Spec.Protocol = v1.ProtocolH2C
	f.expose(sks, f.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		w.Write(append([]byte(r.Method), testutil.Must(io.ReadAll(r.Body))...))
	}))
	got, _ := f.dial().send("POST /")
	testutil.Check(t, "Reply", ok("POST"), got)
}

func TestPodMayReplyWithoutReadingALargeBody(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	}
	eachWay(t, handler, func(t *testing.T, f *fixture) {
		c := f.dial()
		got, header := c.sendRaw("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100000000\r\n\r\n" + strings.Repeat("x", 16<<10))
		testutil.Check(t, "Reply", reply{Status: http.StatusRequestEntityTooLarge}, got)
		testutil.Check(t, "Connection", "close", header.Get("Connection"))
		c.Close()
		testutil.Check(t, "The next call", ok(""), f.get("/"))
	})
}

func TestHugeReplyHeaderIsRefused(t *testing.T) {
	for _, protocol := range []v1.Protocol{v1.ProtocolHTTP1, v1.ProtocolH2C} {
		for size, want := range map[int]reply{120 << 10: ok(""), 140 << 10: {Status: 502, Error: "connection-failed"}} {
			f, sks := newFixture(t), function("fn")
			sks.Spec.Protocol = protocol
			f.expose(sks, f.pod("pod", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", strings.Repeat("a", size)) }))
			testutil.Check(t, "Reply in "+string(protocol), want, f.get("/"))
		}
	}
}

package gateway

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestPostIsRetriedWhenNoConnectionWasMade(t *testing.T) {
	f := newFixture(t)
	sks := function("fn")
	f.expose(sks, f.deadPod("dead"))
	result := f.start(f.request(http.MethodPost, "/", strings.NewReader("all of it")))
	f.awaitQueued(sks, 1)
	f.set(sks, f.pod("live", echo))
	testutil.Check(t, "Reply", ok("all of it"), receive(t, result))
}

func TestPostThatArrivedIsNeverRepeated(t *testing.T) {
	for _, test := range []struct {
		name, path, body string
		want             reply
	}{
		{"a drop", "/drop", "body", reply{Status: 502, Error: "connection-failed"}},
		{"a drop with no body", "/drop", "", reply{Status: 502, Error: "connection-failed"}},
		{"a 503", "/busy", "body", reply{Status: 503}},
	} {
		t.Run(test.name, func(t *testing.T) {
			var calls atomic.Int32
			handler := func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodPost {
					return
				}
				calls.Add(1)
				if r.URL.Path == "/drop" {
					panic(http.ErrAbortHandler)
				}
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			eachWay(t, handler, func(t *testing.T, f *fixture) {
				// Use the connection once first, because a transport retries more readily on a reused connection.
				testutil.Check(t, "GET", ok(""), f.get("/"))
				testutil.Check(t, "POST", test.want, f.do(f.request(http.MethodPost, test.path, strings.NewReader(test.body))))
				testutil.Check(t, "Calls", 1, calls.Swap(0))
			})
		})
	}
}

// echoLines replies to each line of the body as it arrives.
func echoLines(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
		w.Write([]byte(lines.Text() + "\n"))
	}
}

// converse opens a two-way stream, and returns a function that proves it alive.
func (f *fixture) converse() (exchange func(line string)) {
	body, writer := io.Pipe()
	r := f.request(http.MethodPost, "/", body)
	context.AfterFunc(r.Context(), func() { writer.Close() })
	response := f.open(r)
	return func(line string) {
		f.t.Helper()
		testutil.Must(io.WriteString(writer, line+"\n"))
		if got, err := response.ReadString('\n'); got != line+"\n" {
			f.t.Fatalf("ReadString() = %q, %v, want %q", got, err, line)
		}
	}
}

func TestStreamsFlowBothWaysAtOnce(t *testing.T) {
	eachWay(t, echoLines, func(_ *testing.T, f *fixture) {
		exchange := f.converse()
		exchange("one")
		exchange("two")
	})
}

func TestClientThatLeavesCancelsTheHandler(t *testing.T) {
	started, ended := make(chan struct{}, 1), make(chan struct{}, 1)
	handler := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/during" {
			_ = http.NewResponseController(w).Flush()
		}
		started <- struct{}{}
		<-r.Context().Done()
		ended <- struct{}{}
	}
	eachWay(t, handler, func(t *testing.T, f *fixture) {
		for _, when := range []string{"before", "during"} {
			c := f.dial()
			testutil.Must(io.WriteString(c, "GET /"+when+" HTTP/1.1\r\nHost: a\r\n\r\n"))
			receive(t, started)
			if when == "during" {
				testutil.Check(t, "The status line", "HTTP/1.1 200 OK\r\n", testutil.Must(c.reader.ReadString('\n')))
			}
			c.Close()
			receive(t, ended)
		}
	})
}

func TestTimeoutEndsWhenTheReplyStarts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.expose(function("fn", timeout(time.Second)), f.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			<-r.Context().Done()
			return
		}
		echoLines(w, r)
	}))
	exchange := f.converse()
	testutil.Check(t, "A later call that never replies", reply{Status: 504, Error: "timeout"}, f.get("/"))
	exchange("still here")
}

func TestUpgradeKeepsItsPlaceInThePod(t *testing.T) {
	sks := function("fn", hardLimit(1))
	forwarder, owner := newPair(t, sks)
	owner.set(sks, owner.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "echo" {
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error("Hijack() =", err)
			return
		}
		defer conn.Close()
		testutil.Must(io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n"))
		_, _ = io.Copy(conn, buffered)
	}))

	for _, f := range []*fixture{owner, forwarder} {
		c := f.dial()
		got, _ := c.send("GET /", "Connection: Upgrade", "Upgrade: echo")
		testutil.Check(t, "Reply", reply{Status: http.StatusSwitchingProtocols}, got)
		waiting := f.startGet("/")
		owner.awaitQueued(sks, 1)
		testutil.Must(io.WriteString(c, "ping\n"))
		testutil.Check(t, "Echo", "ping\n", testutil.Must(c.reader.ReadString('\n')))
		c.Close()
		testutil.Check(t, "The call that waited", ok(""), receive(t, waiting))
	}
}

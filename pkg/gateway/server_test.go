package gateway

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

const (
	shortWait = time.Second

	// halfAPost promises more of a body than it has.
	halfAPost = "POST / HTTP/1.1\r\nHost: any\r\nContent-Length: 10\r\n\r\nhalf"
)

func newImpatient(t testing.TB) *fixture {
	return newWithTimeouts(t, "gateway", clientTimeouts{header: shortWait, stall: shortWait}).listen()
}

func (c *connection) write(text string) { testutil.Must(io.WriteString(c, text)) }

func (c *connection) awaitClose() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c.reader); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Error("The gateway kept the connection")
	}
}

// openH2C returns as soon as the reply starts.
func (f *fixture) openH2C(r *http.Request) (*http.Response, error) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	f.t.Cleanup(transport.CloseIdleConnections)
	// Unlike the request's own deadline, this cannot end a call that the gateway should have ended.
	return transport.RoundTrip(r.WithContext(f.t.Context()))
}

func readAll(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func flood(w io.Writer) {
	for chunk := make([]byte, 32<<10); ; {
		if _, err := w.Write(chunk); err != nil {
			return
		}
	}
}

func TestSlowHeaderLosesItsConnection(t *testing.T) {
	t.Parallel()
	f := newImpatient(t)
	for _, start := range []string{"", "GET / HTTP/1.1\r\nHost: any\r\n", "PRI * HTTP/2.0\r\n"} {
		c := f.dial()
		c.write(start)
		c.awaitClose()
	}
}

func TestHugeHeaderIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.expose(function("fn"), f.namedPod("pod"))
	for size, want := range map[int]int{60 << 10: http.StatusOK, 80 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		got, _ := f.dial().send("GET /", "Cookie: "+strings.Repeat("a", size))
		testutil.Check(t, "HTTP/1", want, got.Status)

		r := f.request(http.MethodGet, "/", nil)
		r.Header.Set("Cookie", strings.Repeat("a", size))
		// An HTTP/2 client may learn the limit first, and then sends nothing.
		testutil.Check(t, "Served in HTTP/2", want == http.StatusOK, replyOf(f.openH2C(r)) == ok("pod"))
	}
}

func TestBodyThatNobodyWantsIsNotAwaitedForEver(t *testing.T) {
	t.Parallel()
	c := newImpatient(t).dial()
	c.write(halfAPost)
	c.awaitClose()
}

func TestStalledBodyGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		start func(testing.TB) *fixture
		sks   *v1.ServerlessService
		want  reply
	}{
		"when it has stalled": {newImpatient, function("fn", hardLimit(1)), reply{Status: http.StatusRequestTimeout, Error: "body-stalled"}},
		"at the timeout":      {newFixture, function("fn", hardLimit(1), timeout(shortWait)), reply{Status: http.StatusGatewayTimeout, Error: "timeout"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := test.start(t)
			f.expose(test.sks, f.pod("pod", readAll))

			got, header := f.dial().sendRaw(halfAPost)
			testutil.Check(t, "HTTP/1", test.want, got)
			testutil.Check(t, "Connection", "close", header.Get("Connection"))
			f.awaitInFlight(test.sks, 0)

			body, sender := io.Pipe()
			defer sender.Close()
			testutil.Check(t, "HTTP/2", test.want, replyOf(f.openH2C(f.request(http.MethodPost, "/", body))))
			f.awaitInFlight(test.sks, 0)
		})
	}
}

func TestBodyThatStallsAfterTheReplyBeganGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	f, sks := newImpatient(t), function("fn", hardLimit(1))
	f.expose(sks, f.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		testutil.Check(t, "Starting the reply", nil, errors.Join(control.EnableFullDuplex(), control.Flush()))
		readAll(w, r)
	}))
	c := f.dial()
	c.write(halfAPost)
	testutil.Check(t, "The reply's start", "HTTP/1.1 200 OK\r\n", testutil.Must(c.reader.ReadString('\n')))
	c.awaitClose()
	f.awaitInFlight(sks, 0)
}

func TestClientThatDoesNotReadGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*fixture){
		"HTTP/1": func(f *fixture) { f.dial().write("GET / HTTP/1.1\r\nHost: any\r\n\r\n") },
		"an upgrade": func(f *fixture) {
			f.dial().write("GET / HTTP/1.1\r\nHost: any\r\nConnection: Upgrade\r\nUpgrade: flood\r\n\r\n")
		},
		// This client reads its connection, but not the stream.
		"HTTP/2": func(f *fixture) {
			response := testutil.Must(f.openH2C(f.request(http.MethodGet, "/", nil))) //nolint:bodyclose // The cleanup does.
			f.t.Cleanup(func() { response.Body.Close() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, sks, cut := newImpatient(t), function("fn", hardLimit(1)), make(chan struct{})
			f.expose(sks, f.pod("pod", func(w http.ResponseWriter, r *http.Request) {
				defer close(cut)
				if r.Header.Get("Upgrade") == "" {
					flood(w)
				} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
					defer conn.Close()
					testutil.Must(io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: flood\r\n\r\n"))
					flood(conn)
				} else {
					t.Error("Hijack() =", err)
				}
			}))
			call(f)
			receive(t, cut)
			f.awaitInFlight(sks, 0)
		})
	}
}

func TestQuietStreamIsNoStall(t *testing.T) {
	t.Parallel()
	f, sks := newImpatient(t), function("fn")
	sks.Spec.Protocol = v1.ProtocolH2C
	f.expose(sks, f.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			w.Write([]byte(lines.Text() + "\n"))
			testutil.Check(t, "Flush()", nil, http.NewResponseController(w).Flush())
		}
	}))
	body, sender := io.Pipe()
	go func() {
		defer sender.Close()
		_, _ = io.WriteString(sender, "before\n") // The reply shows what was lost.
		time.Sleep(2 * shortWait)
		_, _ = io.WriteString(sender, "after\n")
	}()
	testutil.Check(t, "The reply", ok("before\nafter\n"), replyOf(f.openH2C(f.request(http.MethodPost, "/", body))))
}

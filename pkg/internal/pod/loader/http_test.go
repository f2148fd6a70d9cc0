package loader

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// chunked hides a body's length from the client.
func chunked(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }

// wire is one connection, on which a stray or missing byte spoils the next reply.
type wire struct {
	net.Conn
	replies *bufio.Reader
}

func (p *process) dial(t *testing.T) wire {
	t.Helper()
	conn, err := net.Dial("tcp", p.address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return wire{conn, bufio.NewReader(conn)}
}

func (w wire) exchange(t *testing.T, request string) *http.Response {
	t.Helper()
	_, err := io.WriteString(w, request)
	must(t, err)
	method, _, _ := strings.Cut(request, " ")
	res, err := http.ReadResponse(w.replies, &http.Request{Method: method})
	must(t, err)
	return res
}

func (w wire) expect(t *testing.T, request string, status int, body string) {
	t.Helper()
	if got := read(t, w.exchange(t, request)); got.Status != status || got.Body != body {
		t.Errorf("got %d %.80q, want %d %.80q", got.Status, got.Body, status, body)
	}
}

func head(methodAndPath string, headers ...string) string {
	return strings.Join(slices.Concat([]string{methodAndPath + " HTTP/1.1", "Host: test"}, headers, []string{"", ""}), "\r\n")
}

func post(path, body string) string {
	return head("POST "+path, fmt.Sprint("Content-Length: ", len(body))) + body
}

func serveForm(t *testing.T, handler string) *process {
	t.Helper()
	runtime := "node"
	if strings.Contains(handler, ".py") {
		runtime = "python"
	}
	return serve(t, runtime, Order{Dir: absolute(t, "testdata"), Entry: claim.Entry{Handler: handler}})
}

func forEachForm(t *testing.T, handlers []string, test func(*testing.T, *process)) {
	for _, handler := range handlers {
		t.Run(handler, func(t *testing.T) { test(t, serveForm(t, handler)) })
	}
}

var allForms = []string{"plain.mjs", "fetch.mjs", "forms.py:plain", "forms.py:asynchronous", "forms.py:wsgi"}

func TestRequestsOnAKeptConnection(t *testing.T) {
	const failed = "Internal Server Error\n"
	large, longHeader := strings.Repeat("\x00\xff\r\n", 1<<20), strings.Repeat("h", 70<<10)
	tests := []struct {
		name, request string
		status        int
		body          string
	}{
		{"HEAD", head("HEAD /hello"), 200, ""},
		{"204", head("GET /no-content"), 204, ""},
		{"304", head("GET /not-modified"), 304, ""},
		{"large body", post("/echo", large), 200, large},
		{"chunked body", head("POST /echo", "Transfer-Encoding: chunked") + "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nT: 1\r\n\r\n", 200, "abc"},
		{"unread body", post("/hello", large), 200, "hello"},
		{"long header", head("GET /header", "X-Probe: "+longHeader), 200, longHeader},
		{"repeated header", head("GET /header", "X-Probe: a", "x-probe: b"), 200, "a, b"},
		{"underscore posing as a hyphen", head("GET /header", "X-Probe: real", "X_Probe: forged"), 200, "real"},
		{"line break in a reply header", head("GET /inject"), 500, failed},
		{"throw", head("GET /throw"), 500, failed},
		{"reject or exit", head("GET /reject"), 500, failed},
	}
	forEachForm(t, allForms, func(t *testing.T, p *process) {
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				w := p.dial(t)
				w.expect(t, test.request, test.status, test.body)
				w.expect(t, head("GET /hello"), 200, "hello")
			})
		}
		p.awaitOutput(t, "private detail")

		t.Run("100-continue", func(t *testing.T) {
			w := p.dial(t)
			w.expect(t, head("POST /echo", "Content-Length: 2", "Expect: 100-continue"), 100, "")
			w.expect(t, "ab", 200, "ab")
		})
		t.Run("cookies", func(t *testing.T) {
			got := p.dial(t).exchange(t, head("GET /cookies")).Header["Set-Cookie"]
			if diff := cmp.Diff([]string{"a=1", "b=2"}, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	})
}

func TestReplyStreams(t *testing.T) {
	forEachForm(t, allForms, func(t *testing.T, p *process) {
		w := p.dial(t)
		line, err := bufio.NewReader(w.exchange(t, head("GET /stream")).Body).ReadString('\n')
		if line != "first\n" {
			t.Fatalf("the stream began with %q, %v", line, err)
		}
		p.dial(t).expect(t, head("GET /hello"), 200, "hello")
		must(t, w.Close())
		p.awaitOutput(t, "stream closed")

		if body, err := io.ReadAll(p.dial(t).exchange(t, head("GET /break")).Body); err == nil {
			t.Errorf("a stream that failed looks complete: %q", body)
		}
	})
}

func TestRequestStreams(t *testing.T) {
	forEachForm(t, []string{"fetch.mjs", "forms.py:wsgi"}, func(t *testing.T, p *process) {
		w := p.dial(t)
		w.expect(t, post("/peek", strings.Repeat("a", 1<<20)), 200, "hello")
		res := w.exchange(t, head("POST /pipe", "Transfer-Encoding: chunked")+"2\r\na\n\r\n")
		_, err := io.WriteString(w, "1\r\nb\r\n0\r\n\r\n")
		must(t, err)
		if got := read(t, res).Body; got != "a\nb" {
			t.Errorf("got %q, want both chunks", got)
		}
	})
}

func TestLeavingCancelsTheHandler(t *testing.T) {
	forEachForm(t, []string{"fetch.mjs", "forms.py:asynchronous"}, func(t *testing.T, p *process) {
		w := p.dial(t)
		_, err := io.WriteString(w, head("GET /wait"))
		must(t, err)
		p.awaitOutput(t, "waiting")
		must(t, w.Close())
		p.awaitOutput(t, "cancelled")
	})
}

func TestMalformedRequests(t *testing.T) {
	tests := []struct {
		name, request string
		status        int
	}{
		{"request line", "nonsense\r\n\r\n", 400},
		{"header", head("GET /hello", "X-Probe : a"), 400},
		{"negative length", head("POST /echo", "Content-Length: -1"), 400},
		{"two lengths", head("POST /echo", "Content-Length: 1", "Content-Length: 2"), 400},
		{"length and chunks", head("POST /echo", "Content-Length: 1", "Transfer-Encoding: chunked"), 400},
		{"chunk size", head("POST /echo", "Transfer-Encoding: chunked") + "-1\r\n", 400},
		{"huge header", head("GET /hello", "X-Probe: "+strings.Repeat("h", 200<<10)), 431},
	}
	// Node.js brings its own parser.
	p := serveForm(t, "forms.py:wsgi")
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			w := p.dial(t)
			if got := read(t, w.exchange(t, test.request)); got.Status != test.status {
				t.Errorf("got %+v, want %d", got, test.status)
			}
			if rest, err := io.ReadAll(w.replies); len(rest) > 0 || err != nil {
				t.Errorf("after the reply came %q, %v; want a closed connection", rest, err)
			}
		})
	}
}

func TestWSGIPassesTheStandardValidator(t *testing.T) {
	p := serveForm(t, "forms.py:application")
	p.dial(t).expect(t, post("/echo", "ab"), 200, "ab")
	if got := p.output.String(); got != "" {
		t.Errorf("the validator printed %q", got)
	}
}

func TestExportedServerTakesUpgrades(t *testing.T) {
	p := serve(t, "node", Order{Dir: write(t, files{"index.js": `
		import http from "node:http";
		export default http.createServer((req, res) => res.end("plain")).on("upgrade", (req, socket) => {
			socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n");
			socket.pipe(socket);
		});`})})
	w := p.dial(t)
	w.expect(t, head("GET /"), http.StatusOK, "plain")
	w.expect(t, head("GET /", "Connection: Upgrade", "Upgrade: echo"), http.StatusSwitchingProtocols, "")
	_, err := io.WriteString(w, "ping\n")
	must(t, err)
	if got, err := w.replies.ReadString('\n'); got != "ping\n" {
		t.Errorf("got %q, %v, want an echo", got, err)
	}
}

package loader

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// rawRequest is sent as it is. If its head has Expect: 100-continue, its body waits for the invitation.
type rawRequest struct{ name, head, body string }

// observed is what a caller can tell of a reply, apart from its framing and the headers that name the server and the time.
type observed struct {
	Interim         []int
	Status          string
	Header, Trailer http.Header
	Body            string
	IsCut           bool
	IsReusable      bool
}

func (p *process) observe(t *testing.T, request rawRequest) (got observed) {
	t.Helper()
	w := p.dial(t)
	defer w.Close()
	sent := make(chan struct{})
	// A server may reply, and even close, before it has read the body.
	send := func(text string) {
		_, _ = io.WriteString(w, text)
		close(sent)
	}
	awaitsInvitation := strings.Contains(request.head, "100-continue")
	if awaitsInvitation {
		_, err := io.WriteString(w, request.head)
		must(t, err)
	} else {
		go send(request.head + request.body)
	}

	method, _, _ := strings.Cut(request.head, " ")
	res, err := http.ReadResponse(w.replies, &http.Request{Method: method})
	for ; err == nil && res.StatusCode < http.StatusOK; res, err = http.ReadResponse(w.replies, &http.Request{Method: method}) {
		got.Interim = append(got.Interim, res.StatusCode)
		if res.StatusCode == http.StatusContinue && awaitsInvitation {
			awaitsInvitation = false
			go send(request.body)
		}
	}
	if err != nil {
		got.IsCut = true
		return got
	}
	body, err := io.ReadAll(res.Body)
	got.Status, got.Header, got.Trailer, got.Body, got.IsCut = res.Status, res.Header, res.Trailer, string(body), err != nil
	for _, name := range []string{"Date", "Server", "Connection", "Keep-Alive"} {
		got.Header.Del(name)
	}
	if !strings.Contains(request.head, "X-Do: sized") {
		got.Header.Del("Content-Length")
	}
	if !got.IsCut && !res.Close && !awaitsInvitation {
		<-sent
		got.IsReusable = w.isReusable()
	}
	return got
}

func (w wire) isReusable() bool {
	if _, err := io.WriteString(w, head("GET /", "X-Do: 204")); err != nil {
		return false
	}
	res, err := http.ReadResponse(w.replies, nil)
	return err == nil && res.StatusCode == http.StatusNoContent
}

func inChunks(chunks ...string) string {
	var text strings.Builder
	for _, chunk := range chunks {
		fmt.Fprintf(&text, "%x\r\n%s\r\n", len(chunk), chunk)
	}
	return text.String() + "0\r\n"
}

const isChunked = "Transfer-Encoding: chunked"

func chosenRequests() []rawRequest {
	large := strings.Repeat("a", 4<<20)
	largeLength := fmt.Sprint("Content-Length: ", len(large))
	return []rawRequest{
		{"empty chunked body", head("POST /", isChunked), "0\r\n\r\n"},
		{"trailers", head("POST /", isChunked, "Trailer: X-Sum"), inChunks("a", "b") + "X-Sum: 1\r\n\r\n"},
		{"chunk extension", head("POST /", isChunked), "1;a=b\r\na\r\n0\r\n\r\n"},
		{"large body", head("PUT /", largeLength), large},
		{"invited body", head("POST /", "Expect: 100-continue", "Content-Length: 2"), "ab"},
		{"invited chunks", head("POST /", "Expect: 100-continue", isChunked), inChunks("ab") + "\r\n"},
		{"unwanted body", head("POST /", "Expect: 100-continue", "Content-Length: 2", "X-Do: early"), "ab"},
		{"unknown expectation", head("GET /", "Expect: other"), ""},
		{"early reply", head("POST /", "Content-Length: 2", "X-Do: early"), "ab"},
		{"early reply that closes", head("POST /", largeLength, "X-Do: early-close"), large},
		{"early hints", head("GET /", "X-Do: hints"), ""},
		{"repeated headers", head("GET /", "X-Probe: a", "x-probe: b", "Cookie: a=1", "Cookie: b=2"), ""},
		{"large header", head("GET /", "X-Do: 204", "X-Probe: "+strings.Repeat("h", 60<<10)), ""},
		{"failure before the reply", head("GET /", "X-Do: fail"), ""},
		{"failure within the reply", head("GET /", "X-Do: break"), ""},
		{"more than the length", head("GET /", "X-Do: long"), ""},
		{"last request", head("GET /", "Connection: close"), ""},
		{"upgrade that nothing takes", head("GET /", "Connection: Upgrade", "Upgrade: other"), ""},
		{"HTTP/1.0", "GET / HTTP/1.0\r\nX-Do: stream\r\n\r\n", ""},
		{"absolute target", head("GET http://test/a%20b?c"), ""},
		{"asterisk", head("OPTIONS *"), ""},
	}
}

func seededRequests() []rawRequest {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	requests := make([]rawRequest, 150)
	for i := range requests {
		method := pick("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND")
		target := "/" + pick("", "a/", "/a//b", "a%2Fb", "%C3%A9%20+", "%ff%00", "a/../b/.", "a;b=c", "100%25", "{a|b}", "a:b@c") +
			pick("", "?a=1&a=2", "?a=%20+%ff", "?a?b/c", "?=&")
		headers := []string{
			"X-Do: " + pick("describe", "describe", "describe", "204", "304", "headers", "sized", "stream"),
			pick("X-Probe:", "X-Probe: \t a  b \t", "x-PROBE: caf\xe9", "X_Probe: a", "Content-Type: a/b; c=\"d\"", "X-Forwarded-Proto: https"),
		}
		// gunicorn closes a connection that has much of a body left, so only an app that reads gets a large one.
		size := 1 + random.IntN(100)
		if headers[0] == "X-Do: describe" {
			size = 1 + random.IntN(100<<10)
		}
		body := strings.Repeat("\x00\r\n\xff", size)[:size]
		switch pick("none", "empty", "sized", "chunked") {
		case "none":
			body = ""
		case "empty":
			body, headers = "", append(headers, "Content-Length: 0")
		case "sized":
			headers = append(headers, fmt.Sprint("Content-Length: ", size))
		default:
			body, headers = inChunks(body[:1+random.IntN(size)], body)+"\r\n", append(headers, isChunked)
		}
		requests[i] = rawRequest{fmt.Sprint("seeded request ", i), head(method+" "+target, headers...), body}
	}
	return requests
}

// acceptedDifferences turn what a plain server does into what the loader must do. Each has its reason in
// docs/runtimes/node.md or docs/runtimes/python.md, under "Differences".
var acceptedDifferences = map[[2]string]func(*observed){
	{"node", "large header"}:     acceptHeader("204 No Content", http.Header{}),
	{"custom", "large header"}:   acceptHeader("204 No Content", http.Header{"X-Class": {"own"}}),
	{"gunicorn", "large header"}: acceptHeader("204 Odd", http.Header{}),
	// Plain uvicorn limits only a header that is still incomplete after a read, so its own answer depends on timing.
	{"uvicorn", "large header"}: acceptHeader("204 No Content", http.Header{}),
	{"gunicorn", "repeated headers"}: func(o *observed) {
		o.Body = strings.NewReplacer("a,b", "a, b", "a=1,b=2", "a=1; b=2").Replace(o.Body)
	},
	{"gunicorn", "unwanted body"}: func(o *observed) { o.Interim, o.IsReusable = nil, false },
	{"gunicorn", "unknown expectation"}: func(o *observed) {
		o.Header, o.Body = http.Header{"Content-Type": {plainText}}, "unsupported Expect\n"
	},
	{"gunicorn", "failure before the reply"}: func(o *observed) {
		o.Header, o.Body, o.IsReusable = http.Header{"Content-Type": {plainText}}, "Internal Server Error\n", true
	},
}

func acceptHeader(status string, header http.Header) func(*observed) {
	return func(o *observed) { *o = observed{Status: status, Header: header, IsReusable: true} }
}

// startPlain runs a server without a loader. PORT in its command stands for its port.
func startPlain(t *testing.T, command ...string) *process {
	t.Helper()
	address := freeAddress(t)
	for i := range command {
		command[i] = strings.ReplaceAll(command[i], "PORT", strconv.Itoa(address.Port))
	}
	p := spawn(t, command, address)
	p.address = address.String()
	eventually(t, "the plain server to listen", func() bool {
		conn, err := net.Dial("tcp", p.address)
		return err == nil && conn.Close() == nil
	})
	return p
}

func compareServers(t *testing.T, name string, plain *process, loaders map[string]*process) {
	t.Helper()
	for _, request := range slices.Concat(chosenRequests(), seededRequests()) {
		want := plain.observe(t, request)
		if accept := acceptedDifferences[[2]string{name, request.name}]; accept != nil {
			accept(&want)
		}
		for form, p := range loaders {
			if diff := cmp.Diff(want, p.observe(t, request)); diff != "" {
				t.Errorf("%s, %s: %.200q (-plain +loader):\n%s", form, request.name, request.head, diff)
			}
		}
	}
}

func TestNodeMatchesPlainServer(t *testing.T) {
	prelude := fmt.Sprintf("const mirror = require(%q);\n", absolute(t, "testdata/mirror.cjs"))
	for name, server := range map[string]string{"node": `require("http").createServer(mirror.listener)`, "custom": "mirror.customServer()"} {
		t.Run(name, func(t *testing.T) {
			run := func(code string, start ...string) *process {
				return serve(t, "node", appOrder(t, files{"index.js": prelude + code}, start...))
			}
			loaders := map[string]*process{"exported server": run("module.exports = " + server)}
			for how, start := range starts {
				loaders["listening, "+how] = run(server+".listen(process.env.PORT)", start...)
			}
			if name == "node" {
				loaders["(req, res)"] = run("module.exports = mirror.listener")
			}
			compareServers(t, name, startPlain(t, "node", "-e", prelude+server+`.listen(PORT, "127.0.0.1")`), loaders)
		})
	}
}

func TestPythonMatchesPlainServer(t *testing.T) {
	dir := absolute(t, "testdata")
	for name, test := range map[string]struct {
		handler   string
		arguments []string
	}{
		"gunicorn": {"mirror.py:wsgi", []string{"--pythonpath", dir, "--bind", "127.0.0.1:PORT", "--threads", "4", "--no-control-socket", "mirror:wsgi"}},
		"uvicorn":  {"mirror.py:asgi", []string{"--app-dir", dir, "--port", "PORT", "--no-access-log", "mirror:asgi"}},
	} {
		t.Run(name, func(t *testing.T) {
			plain := startPlain(t, append([]string{testPython(t), "-B", "-m", name}, test.arguments...)...)
			// SIGKILL would leave gunicorn's worker running.
			t.Cleanup(func() {
				must(t, plain.cmd.Process.Signal(syscall.SIGINT))
				await(t, "the plain server to exit", plain.exited)
			})
			p := pythonWithPackages(t)
			must(t, p.load(t, Order{Dir: dir, Entry: claim.Entry{Handler: test.handler}}))
			compareServers(t, name, plain, map[string]*process{test.handler: p})
		})
	}
}

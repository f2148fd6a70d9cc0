package loader

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func digest(body string) string {
	sum := sha256.Sum256([]byte(body))
	return hex.EncodeToString(sum[:])
}

func sampleBodies() map[string]string {
	noise := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return map[string]string{
		"short":                      `{"a":1}`,
		"long":                       strings.Repeat("Many words. ", 50<<10),
		"noise":                      string(noise),
		"like a whole brotli stream": "; a comment",
		"like a brotli block":        "---\n" + strings.Repeat("key: value\n", 500),
		"like brotli metadata":       strings.Repeat("lorem ipsum ", 500),
	}
}

// compress has a handler compress a body, and checks that its bytes and headers arrive unchanged.
func compress(t *testing.T, p *process, query, body string) (encoded, label string) {
	t.Helper()
	res := p.open(t, http.MethodPost, "/compress?"+query, http.Header{"Accept-Encoding": {"*"}}, strings.NewReader(body))
	encoded, label = read(t, res).Body, res.Header.Get("Content-Encoding")
	if digest(encoded) != res.Header.Get("X-Hash") || label == "" || res.ContentLength != int64(len(encoded)) {
		t.Fatalf("%s: got %d bytes with the headers %v, want what the handler made", query, len(encoded), res.Header)
	}
	return encoded, label
}

func upstream(t *testing.T, header http.Header, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), header)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return "X-Upstream: " + server.URL
}

func encodedUpstream(t *testing.T, encoded, label string) string {
	return upstream(t, http.Header{"Content-Encoding": {label}, "Content-Length": {strconv.Itoa(len(encoded))}}, encoded)
}

func (w wire) expectPlain(t *testing.T, request, body string) {
	t.Helper()
	res := w.exchange(t, request)
	got := []string{res.Header.Get("Content-Encoding"), digest(read(t, res).Body)}
	if diff := cmp.Diff([]string{"", digest(body)}, got); diff != "" {
		t.Errorf("The encoding and the body's hash for %q (-want +got):\n%s", request, diff)
	}
}

func TestFetchedReplyIsSentWhole(t *testing.T) {
	p, plain := serveForm(t, "proxy.mjs"), serveForm(t, "proxy.mjs:plain")
	sameStream := []string{"/same", "/clone", "/stream", "/headers", "/unlabelled"}
	for _, coding := range []string{"gzip", "br", "deflate", "raw"} {
		for name, body := range sampleBodies() {
			t.Run(coding+"/"+name, func(t *testing.T) {
				compress(t, p, "slowly&coding="+coding, body)
				encoded, label := compress(t, p, "coding="+coding, body)
				from, w := encodedUpstream(t, encoded, label), p.dial(t)
				for _, way := range append(sameStream, "/buffer", "/transform") {
					w.expectPlain(t, head("GET "+way, from), body)
				}
				plain.dial(t).expectPlain(t, head("GET /same", from), body)
				if res := w.exchange(t, head("HEAD /same", from)); res.ContentLength != -1 || res.Header.Get("Content-Encoding") != "" {
					t.Errorf("HEAD got %v, want no headers of the compressed body", res.Header)
				}
			})
		}
	}

	t.Run("a compressed file, compressed again", func(t *testing.T) {
		file, _ := compress(t, p, "coding=gzip", "text")
		encoded, label := compress(t, p, "coding=gzip", file)
		for _, way := range sameStream {
			p.dial(t).expectPlain(t, head("GET "+way, encodedUpstream(t, encoded, label)), file)
		}
	})
	t.Run("an encoding that fetch does not know", func(t *testing.T) {
		res := p.dial(t).exchange(t, head("GET /same", encodedUpstream(t, "abc", "other")))
		got := []any{res.Header.Get("Content-Encoding"), res.ContentLength, read(t, res).Body}
		if diff := cmp.Diff([]any{"other", int64(3), "abc"}, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestHopByHopHeadersAreNotPassedOn(t *testing.T) {
	from := upstream(t, http.Header{
		"Connection": {"close, X-Hop"}, "X-Hop": {"1"}, "Keep-Alive": {"timeout=1"}, "Trailer": {"X-Sum"}, "Upgrade": {"h2"},
		"Content-Type": {"a/b"}, "Date": {"today"},
	}, "body")
	res := serveForm(t, "proxy.mjs").dial(t).exchange(t, head("GET /stream", from))
	want := []any{http.Header{"Connection": {"keep-alive"}, "Content-Type": {"a/b"}, "Date": {"today"}}, false, "body"}
	if diff := cmp.Diff(want, []any{res.Header, res.Close, read(t, res).Body}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWrongContentLength(t *testing.T) {
	p := serveForm(t, "proxy.mjs")
	w := p.dial(t)
	for query, want := range map[string]string{
		"is=2&body=abc": "abc", "is=4&body=abc": "abc", "is=x&body=abc": "abc", "is=4": "", "is=0&slowly": "abc", "is=3&slowly": "abc",
	} {
		w.expect(t, head("GET /length?"+query), http.StatusOK, want)
	}
	if got := w.exchange(t, head("HEAD /length?is=4&body=")).ContentLength; got != 4 {
		t.Errorf("HEAD got the length %d, want the handler's", got)
	}

	python := serve(t, "python", Order{Dir: write(t, files{"main.py": `
def handler(request): return iter(["ab", "c"]), 200, {"Content-Length": request.query["is"]}`})})
	for _, p := range []*process{p, python} {
		for length, problem := range map[string]string{"2": "longer", "4": "short"} {
			if body, err := io.ReadAll(p.dial(t).exchange(t, head("GET /length?slowly&is="+length)).Body); err == nil {
				t.Errorf("a stream of 3 bytes with the length %s looks complete: %q", length, body)
			}
			p.awaitOutput(t, problem)
		}
	}
}

func TestBodyThatIsReadAfterTheReply(t *testing.T) {
	node := serve(t, "node", Order{Dir: write(t, files{"index.js": `let kept;
		export default {async fetch(request) {
			if (request.method === "GET") return new Response(await kept.text().catch(() => "failed"));
			kept = request;
			return new Response("accepted");
		}}`})})
	w := node.dial(t)
	w.expect(t, post("/", "whole"), http.StatusOK, "accepted")
	w.expect(t, head("GET /"), http.StatusOK, "whole")
	w.expect(t, head("POST /", "Content-Length: 4")+"la", http.StatusOK, "accepted")
	w.expect(t, "te"+head("GET /"), http.StatusOK, "late")
	w.expect(t, post("/", strings.Repeat("a", 2<<20)), http.StatusOK, "accepted")
	w.expect(t, head("GET /"), http.StatusOK, "failed")
	w.expect(t, head("POST /", "Content-Length: 4")+"pa", http.StatusOK, "accepted")
	must(t, w.Close())
	node.dial(t).expect(t, head("GET /"), http.StatusOK, "failed")

	w = serve(t, "python", Order{Dir: write(t, files{"main.py": `kept = []
def handler(request):
    kept.append(request)
    return kept[0].text if request.method == "GET" else "accepted"`})}).dial(t)
	w.expect(t, post("/", "whole"), http.StatusOK, "accepted")
	w.expect(t, head("GET /"), http.StatusInternalServerError, "Internal Server Error\n")
}

func TestFailureInAnAppsServerEndsOnlyItsCall(t *testing.T) {
	const server = `const server = require("http").createServer((req, res) => {
		if (req.url === "/throw") throw new Error("private detail");
		return req.url === "/reject" ? Promise.reject(new Error("private detail")) : res.end("alive");
	});`
	orders := map[string]Order{"exported": appOrder(t, files{"index.js": server + "module.exports = server"})}
	for how, start := range starts {
		orders[how] = appOrder(t, files{"index.js": server + "server.listen(process.env.PORT)"}, start...)
	}
	for how, order := range orders {
		t.Run(how, func(t *testing.T) {
			p := serve(t, "node", order)
			w := p.dial(t)
			w.expect(t, head("GET /throw"), http.StatusInternalServerError, "Internal Server Error\n")
			w.expect(t, head("GET /reject"), http.StatusInternalServerError, "Internal Server Error\n")
			w.expect(t, head("GET /"), http.StatusOK, "alive")
			p.Drain()
			eventually(t, "a failure that closes its connection", func() bool { return p.open(t, http.MethodGet, "/throw", http.Header{}, nil).Close })
		})
	}
}

func TestExportedServerWithoutAListenerAsksForAnUpgrade(t *testing.T) {
	p := serve(t, "node", Order{Dir: write(t, files{"index.js": `module.exports = require("http").createServer()`})})
	p.dial(t).expect(t, head("GET /"), http.StatusUpgradeRequired, "")
}

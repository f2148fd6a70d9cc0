package loader

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

func postChunks(path string, chunks ...string) string {
	return head("POST "+path, isChunked) + inChunks(chunks...) + "\r\n"
}

func TestFrameworksGetAChunkedBody(t *testing.T) {
	large := strings.Repeat("a", 2<<20)
	for _, app := range []string{"django()", "flask()"} {
		t.Run(app, func(t *testing.T) {
			w := serveFramework(t, app).dial(t)
			w.expect(t, postChunks("/size", `{"a"`, `:1}`), http.StatusOK, "7")
			w.expect(t, postChunks("/size"), http.StatusOK, "0")
			w.expect(t, postChunks("/size", large), http.StatusOK, strconv.Itoa(len(large)))
			w.expect(t, head("POST /size", isChunked, "Expect: 100-continue"), http.StatusContinue, "")
			w.expect(t, inChunks("ab")+"\r\n", http.StatusOK, "2")
			if app == "flask()" {
				// Flask replies although the body has not ended, so it has been streamed.
				w.expect(t, head("POST /first", isChunked)+"2\r\nab\r\n", http.StatusOK, "ab")
			} else {
				w.expect(t, head("POST /size", isChunked)+"2\r\nab\r\nnonsense\r\n", http.StatusBadRequest, "malformed chunk\n")
			}
		})
	}
}

const lengthApp = `import copy, tracemalloc
from wsgiref.validate import validator
from stoke_loader import chunked

chunked.MAX_SPOOLED_BYTES = 16 << 20

def app(environ, start_response):
    tracemalloc.start()
    length = int(eval(environ["HTTP_X_LENGTH"]))
    size = sum(len(environ["wsgi.input"].read(min(4096, length - done))) for done in range(0, length, 4096))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [f"{size}{'' if peak < 4 << 20 else ' in memory'}".encode()]

application = validator(app)
`

func TestChunkedBodyHasALengthOnDemand(t *testing.T) {
	ask := func(expression, body string) string {
		return head("POST /", isChunked, "X-Length: "+expression) + inChunks(body) + "\r\n"
	}
	const lookUp = `environ["CONTENT_LENGTH"]`
	dir := write(t, files{"main.py": lengthApp})
	w := serve(t, "python", Order{Dir: dir}).dial(t)
	for _, expression := range []string{
		lookUp, `environ.get("CONTENT_LENGTH") or 0`, `3 * ("CONTENT_LENGTH" in environ)`, `environ.setdefault("CONTENT_LENGTH", "0")`,
		`dict(environ)["CONTENT_LENGTH"]`, `{**environ}["CONTENT_LENGTH"]`, `environ.copy()["CONTENT_LENGTH"]`,
		`copy.copy(environ)["CONTENT_LENGTH"]`, `dict(environ.items())["CONTENT_LENGTH"]`, `3 * ("HTTP_TRANSFER_ENCODING" not in environ)`,
	} {
		t.Run(expression, func(t *testing.T) { w.expect(t, ask(expression, "abc"), http.StatusOK, "3") })
	}
	w.expect(t, ask(lookUp, strings.Repeat("a", 16<<20)), http.StatusOK, strconv.Itoa(16<<20))
	w.expect(t, ask(lookUp, strings.Repeat("a", 16<<20+1)), http.StatusRequestEntityTooLarge, "a body of more than 16777216 bytes needs a Content-Length\n")

	validated := serve(t, "python", Order{Dir: dir, Entry: claim.Entry{Handler: "main.py:application"}})
	validated.dial(t).expect(t, ask(lookUp, "abc"), http.StatusOK, "3")
}

func TestFailureAfterAWholeReplyKeepsTheConnection(t *testing.T) {
	p := serve(t, "python", Order{Dir: write(t, files{"main.py": `
class Chunks(list):
    def close(self): raise RuntimeError("private detail")

def app(environ, start_response):
    start_response("200 OK", [])
    return Chunks([b"whole"])`})})
	w := p.dial(t)
	w.expect(t, head("GET /"), http.StatusOK, "whole")
	w.expect(t, head("GET /"), http.StatusOK, "whole")
	p.awaitOutput(t, "private detail")
}

package loader

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	plainText = "text/plain; charset=utf-8"
	binary    = "application/octet-stream"
	jsonType  = "application/json"
)

func TestNodeHandlers(t *testing.T) {
	tests := map[string]reply{
		`(req, res) => "text"`: {200, plainText, "text"},
		`async (req, res) => { res.statusCode = 201; return {a: 1} }`:                     {201, jsonType, `{"a":1}`},
		`() => Buffer.from("raw")`:                                                        {200, binary, "raw"},
		`() => 42`:                                                                        {200, jsonType, "42"},
		`() => new Blob(["raw"]).arrayBuffer()`:                                           {200, binary, "raw"},
		`() => new Blob(["raw"]).stream()`:                                                {200, binary, "raw"},
		`(req, res) => { res.setHeader("content-length", 1); return "é" }`:                {200, plainText, "é"},
		`(req, res) => { res.setHeader("content-type", "a/b"); return Response.json(1) }`: {200, jsonType, "1"},
		`async () => {}`:                                                                  {204, "", ""},
		`(req) => Response.json([], {status: 202})`:                                       {202, jsonType, "[]"},
		`(req, res) => setImmediate(() => res.end("later"))`:                              {200, "", "later"},
		`(...args) => { setImmediate(() => args[1].end("later")) }`:                       {200, "", "later"},
		`(req, res) => { Promise.reject(1); setImmediate(() => res.end("alive")) }`:       {200, "", "alive"},
		`{fetch: () => "text"}`:                                                           {500, plainText, "Internal Server Error\n"},
		`{fetch: (request) => Response.json(request.url)}`:                                {200, jsonType, `"https://test//a%2Fb?q=1"`},
	}
	for handler, want := range tests {
		t.Run(handler, func(t *testing.T) {
			p := serve(t, "node", Order{Dir: write(t, files{"index.js": "export default " + handler})})
			got := read(t, p.dial(t).exchange(t, head("GET //a%2Fb?q=1", "X-Forwarded-Proto: https")))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestPythonHandlers(t *testing.T) {
	failed := reply{500, plainText, "Internal Server Error\n"}
	tests := []struct {
		expression, body string
		want             reply
	}{
		{`"é"`, "", reply{200, plainText, "é"}},
		{`b"raw"`, "", reply{200, binary, "raw"}},
		{`{"a": [1]}`, "", reply{200, jsonType, `{"a": [1]}`}},
		{`None`, "", reply{204, "", ""}},
		{`None, 202`, "", reply{202, "", ""}},
		{`"<p>", 201, {"content-type": "text/html"}`, "", reply{201, "text/html", "<p>"}},
		{`(c for c in ["a", "", b"b"]), 201`, "", reply{201, plainText, "ab"}},
		{`count()`, "", reply{200, plainText, "01"}},
		{`"abc", 200, {"Content-Length": 2}`, "", reply{200, plainText, "abc"}},
		{`"abc", 200, {"Content-Length": 4}`, "", reply{200, plainText, "abc"}},
		{`None, 200, {"Content-Length": 4}`, "", reply{200, "", ""}},
		{`iter(["a", "bc", ""]), 200, {"Content-Length": 3}`, "", reply{200, plainText, "abc"}},
		{`iter(["abc"]), 200, {"Content-Length": 2}`, "", failed},
		{`iter(["", "a"]), 200, {"Content-Length": 0}`, "", failed},
		{`"a", 200, {"Content-Type": [b"text/html", None]}`, "", reply{200, "text/html", "a"}},
		{`object()`, "", failed},
		{`"a", "b"`, "", failed},
		{`"a", 42`, "", failed},
		{`(1 / 0 for _ in "a")`, "", failed},
		{`[request.method, request.path]`, "", reply{200, jsonType, `["POST", "/a b"]`}},
		{`[request.query, request.query.getlist("q")]`, "", reply{200, jsonType, `[{"q": "1", "e": ""}, ["1", "x y"]]`}},
		{`request.params["User_ID"]`, "", reply{200, plainText, "é/+"}},
		{`request.params`, "", reply{200, jsonType, `{"user_id": "\u00e9/+"}`}},
		{`[request.json, request.text]`, "[1]", reply{200, jsonType, `[[1], "[1]"]`}},
		{`request.json`, "", reply{400, plainText, "the body is not JSON: Expecting value: line 1 column 1 (char 0)\n"}},
		{`request.text`, "\xff", reply{400, plainText, "the body is not UTF-8\n"}},
	}
	p := serve(t, "python", Order{Dir: write(t, files{"main.py": `
async def count():
    yield "0"
    yield "1"

def handler(request):
    return eval(request.headers["x-expression"])
`})})
	for _, test := range tests {
		t.Run(test.expression, func(t *testing.T) {
			expression := strings.ReplaceAll(test.expression, "é", `\xe9`)
			header := http.Header{"X-Expression": {expression}, "X-Stoke-Param-User_id": {"%C3%A9%2F+"}}
			got := read(t, p.open(t, http.MethodPost, "/a%20b?q=1&q=x+y&e=", header, strings.NewReader(test.body)))
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestPythonQueryThatIsNotEscaped(t *testing.T) {
	p := serve(t, "python", Order{Dir: write(t, files{"main.py": `def handler(request): return request.query["q"]`})})
	p.dial(t).expect(t, head("GET /?q=é%C3%A9"), http.StatusOK, "éé")
}

package loader

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

func TestModuleForms(t *testing.T) {
	const js, py = `(req, res) => res.end("hello")`, `(request): return "hello"`
	const wsgi = `(environ, start): start("200 OK", []); return [b"hello"]`
	tests := []struct {
		runtime, name, handler string
		code                   files
	}{
		{"node", "ESM with a sibling and top-level await", "", files{
			"index.js": `import h from "./lib.js"; export default await h`, "lib.js": "export default " + js,
		}},
		{"node", "ESM beside a package.json with no type", "", files{"package.json": "{}", "index.js": "export default " + js}},
		{"node", "named ESM export", "src/app.mjs:run", files{"src/app.mjs": "export const run = " + js}},
		{"node", "module.exports", "app.cjs", files{"app.cjs": "module.exports = " + js}},
		{"node", "exports.default", "", files{"index.js": "exports.__esModule = true; exports.default = " + js}},
		{"node", "computed CommonJS export", "index.js:run", files{"index.js": `exports["r" + "un"] = ` + js}},
		{"node", "CommonJS fetch", "", files{"index.js": `module.exports = {text: "hello", fetch() { return new Response(this.text) }}`}},
		{"node", "ESM with BOM and CRLF", "", files{"index.js": "\ufeff// hi\r\nexport default " + js + "\r\n"}},
		{"node", "odd file name", "a b#%.js", files{"a b#%.js": "\ufeffmodule.exports = " + js}},
		{"python", "handler before app", "", files{"main.py": "app = 1\ndef handler" + py}},
		{"python", "app", "", files{"main.py": "def app" + wsgi}},
		{"python", "app behind an opaque wrapper", "", files{"main.py": "def inner" + wsgi + "\napp = lambda *args: inner(*args)"}},
		{"python", "handler with an optional parameter", "", files{"main.py": `def handler(request, text="hello"): return text`}},
		{"python", "sibling and vendored package", "", files{
			"main.py": "from lib import handler", "lib.py": "from vendored import handler", "vendored/__init__.py": "def handler" + py,
		}},
		{"python", "module of a package", "site1/wsgi.py:application", files{
			"site1/__init__.py": "", "site1/wsgi.py": "from .core import application", "site1/core.py": "def application" + wsgi,
		}},
		{"python", "package that imports its app", "app/main.py", files{"app/__init__.py": "from .main import handler\nonce = handler", "app/main.py": "import app\nassert not hasattr(app, 'once')\ndef handler" + py}},
		{"python", "src layout", "src/shop/main.py", files{"src/shop/main.py": "from shop.core import handler", "src/shop/core.py": "def handler" + py}},
		{"python", "factory", "app/__init__.py:create_app", files{"app/__init__.py": "def inner" + wsgi + "\ndef create_app(): return inner"}},
		{"python", "backport of a standard module", "", files{
			"main.py": "import uuid\nuuid.uuid4()\ndef handler" + py, "uuid.py": "", "uuid-1.30.dist-info/RECORD": "uuid.py,,\n",
		}},
		{"python", "named like a standard module", "queue.py", files{"queue.py": "from queue import Queue\ndef handler" + py}},
		{"python", "BOM and CRLF", "", files{"main.py": "\ufeff# hi\r\ndef handler" + py + "\r\n"}},
	}
	for _, test := range tests {
		t.Run(test.runtime+"/"+test.name, func(t *testing.T) {
			p := serve(t, test.runtime, Order{Dir: write(t, test.code), Entry: claim.Entry{Handler: test.handler}})
			if got := p.get(t, "/"); got.Body != "hello" {
				t.Errorf("got %+v, want hello", got)
			}
			if got := p.output.String(); got != "" {
				t.Errorf("the runtime printed %q, want nothing", got)
			}
		})
	}
}

func TestLoadFailures(t *testing.T) {
	tests := []struct {
		runtime, name string
		code          files
		// The interpreters' own wording varies by version, so these are the start of the message and a part of the log.
		message, log string
	}{
		{"node", "missing file", files{"app.js": "", "lib/a.js": ""}, "index.js not found; the code has: app.js, lib/", ""},
		{"node", "missing ESM export", files{"index.js": "export const a = 1, b = 2"}, `index.js has no export "default"; it exports: a, b`, ""},
		{"node", "no export", files{"index.js": "const app = 1"}, `index.js exports nothing and never listens; export a handler, or call listen()`, ""},
		{"node", "missing CommonJS export", files{"index.js": "exports.handler = () => {}"}, `index.js has no export "default"; it exports: handler`, ""},
		{"node", "wrong type", files{"index.js": "export default 42"}, `export "default" of index.js is a number; it must be`, ""},
		{"node", "Fastify plugin", files{"index.js": "module.exports = async function (fastify, opts) {}"}, `index.js exports a Fastify plugin`, ""},
		{"node", "class", files{"index.js": "export default class A {}"}, `export "default" of index.js is a class`, ""},
		{"node", "missing package", files{"index.js": "\nimport 'absent'"}, "index.js:2: Error: Cannot find package 'absent'", "absent"},
		{"node", "missing sibling", files{"index.js": "\nimport a from './a.js'"}, "index.js:2: Error: Cannot find module 'a.js'", "a.js"},
		{"node", "missing require", files{"index.js": "\nrequire('absent')"}, "index.js:2: Error: Cannot find module 'absent'", "absent"},
		{"node", "missing import name", files{"index.js": "\nimport {b} from './a.mjs'", "a.mjs": ""}, "index.js:2: SyntaxError", "import {b}"},
		{"node", "ESM syntax", files{"index.js": "export default 1\r\n\r\nconst = 2\r\n"}, "index.js:3: SyntaxError", "const = 2"},
		{"node", "imported ESM syntax", files{"index.js": "import './lib/a.js'", "lib/a.js": "export {}\nconst = 2"}, "lib/a.js:2: SyntaxError", "const = 2"},
		{"node", "CommonJS syntax", files{"index.js": "exports.a = 1\nconst = 2"}, "index.js:2: SyntaxError", "const = 2"},
		{"node", "exception", files{"index.js": "export {}\nthrow new RangeError('bad\\n' + 'é\\n'.repeat(9000))"}, "index.js:2: RangeError: bad", "bad"},
		{"node", "exception in a library call", files{"index.js": "import fs from 'fs'\nfs.readFileSync('absent')"}, "index.js:2: Error: ENOENT", "index.js:2"},
		{"node", "exception in a timer", files{"index.js": "await new Promise(() =>\nsetTimeout(() => null.a))"}, "index.js:2: TypeError", "index.js:2"},
		{"node", "thrown string", files{"index.js": "throw 'bad'"}, "the code threw 'bad'", ""},
		{"node", "exit", files{"index.js": "process.exit(3)"}, "the code exited with status 3 while loading", ""},
		{"python", "missing file", files{"app.py": "", "lib/a.py": ""}, "main.py not found; the code has: app.py, lib/", ""},
		{"python", "missing name", files{"main.py": "import os\ndef main(request): pass"}, `main.py has no "handler" or "app"; it defines: main`, ""},
		{"python", "wrong type", files{"main.py": "handler = 42"}, `"handler" in main.py is of type int; it must be`, ""},
		{"python", "wrong parameters", files{"main.py": "def handler(event, context): pass"}, `"handler" in main.py takes (event, context); it must be`, ""},
		{"python", "ASGI", files{"main.py": "import sys; sys.modules['uvicorn'] = None\nclass A:\n async def __call__(self, scope, receive, send): pass\napp = A()"}, `an ASGI app runs on uvicorn, which the code lacks`, ""},
		{"python", "missing module", files{"main.py": "\nimport absent"}, "main.py:2: ModuleNotFoundError: No module named 'absent'", "import absent"},
		{"python", "syntax", files{"main.py": "\r\n\r\ndef (:\r\n"}, "main.py:3: SyntaxError", "def (:"},
		{"python", "imported syntax", files{"main.py": "import lib", "lib.py": "\ndef (:"}, "lib.py:2: SyntaxError", "import lib"},
		{"python", "exception", files{"main.py": "\nraise ValueError('bad\\n' + 'é' * 9000)"}, "main.py:2: ValueError: bad", "éé"},
		{"python", "exit", files{"main.py": "import sys\nsys.exit(3)"}, "main.py:2: the code called exit(3) while loading", "sys.exit(3)"},
	}
	internals := regexp.MustCompile(`node:internal|load\.mjs|stoke|importlib|file://|` + regexp.QuoteMeta(os.TempDir()))
	for _, test := range tests {
		t.Run(test.runtime+"/"+test.name, func(t *testing.T) {
			p := start(t, test.runtime)
			err := p.load(t, Order{Dir: write(t, test.code)})
			failure, ok := errors.AsType[*LoadError](err)
			if !ok {
				t.Fatalf("Load() = %v, want a *LoadError", err)
			}
			if !strings.HasPrefix(failure.Message, test.message) || strings.Contains(failure.Message, "\n") {
				t.Errorf("Message = %q, want one line that starts with %q", failure.Message, test.message)
			}
			if !strings.Contains(failure.Log, test.log) || len(failure.Log) > 2048 {
				t.Errorf("Log = %q, want at most 2 KiB with %q", failure.Log, test.log)
			}
			if found := internals.FindString(failure.Message + failure.Log); found != "" {
				t.Errorf("the failure shows %q: %#v", found, failure)
			}
			p.awaitOutput(t, failure.Message)
		})
	}
}

func TestCrashWhileLoading(t *testing.T) {
	for runtime, code := range map[string]files{
		"node":   {"index.js": `process.kill(process.pid, "SIGKILL")`},
		"python": {"main.py": "import os; os._exit(1)"},
	} {
		t.Run(runtime, func(t *testing.T) {
			p := start(t, runtime)
			err := p.load(t, Order{Dir: write(t, code)})
			if _, ok := errors.AsType[*LoadError](err); !ok {
				t.Errorf("Load() = %v, want a *LoadError", err)
			}
			await(t, "Done", p.Done())
			must(t, p.Close())
		})
	}
}

func TestFrameworks(t *testing.T) {
	for _, app := range []string{"express", "hono", "flask"} {
		t.Run(app, func(t *testing.T) {
			dir := absolute(t, filepath.Join("..", "..", "..", "..", "test", "apps", app))
			var p *process
			if app == "flask" {
				p = pythonWithPackages(t)
			} else if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
				missing(t, "`npm ci` to be run in "+dir)
			} else {
				p = start(t, "node")
			}
			must(t, p.load(t, Order{Dir: dir}))

			json := http.Header{"Content-Type": {"application/json"}}
			got := []string{
				strings.TrimSpace(p.get(t, "/hello/a%20b").Body),
				strings.TrimSpace(read(t, p.open(t, http.MethodPost, "/echo", json, strings.NewReader(`{"n":1}`))).Body),
				strings.TrimSpace(read(t, p.open(t, http.MethodPost, "/echo", json, chunked(`{"n":2}`))).Body),
			}
			if diff := cmp.Diff([]string{`{"hello":"a b"}`, `{"n":1}`, `{"n":2}`}, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

package loader

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gorilla/websocket"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// server(text) is an HTTP server that answers with the text.
const serverPrelude = `const server = (text) => require("node:http").createServer((req, res) => res.end(String(text)));` + "\n"

// appOrder has a free $PORT, and three more in $A, $B and $TAKEN, of which the last is in use.
func appOrder(t *testing.T, code files, start ...string) Order {
	port := func(address net.Addr) string { return strconv.Itoa(address.(*net.TCPAddr).Port) }
	return Order{Dir: write(t, code), Entry: claim.Entry{Start: start}, Env: map[string]string{
		"PORT": port(freeAddress(t)), "A": port(freeAddress(t)), "B": port(freeAddress(t)), "TAKEN": port(listen(t, "127.0.0.1:0").Addr()),
	}}
}

// An app is started in three ways: by import, as the main module, and as another process.
var starts = map[string][]string{"imported": nil, "node": {"node", "index.js"}, "a shell": {"sh", "-c", "true && node index.js"}}

func TestAppsThatListen(t *testing.T) {
	for name, code := range map[string]string{
		"on $PORT":                   `server("app").listen(process.env.PORT)`,
		"on a port of its own":       `server("app").listen(+process.env.A, "localhost")`,
		"on any port":                `server("app").listen()`,
		"on a port that is taken":    `server("app").listen({port: +process.env.TAKEN, host: "127.0.0.1"}).on("error", () => process.exit(1))`,
		"on an address of a laptop":  `server("app").listen(+process.env.A, "192.0.2.1")`,
		"on a path":                  `server("app").listen("app.sock")`,
		"once its database is there": `setTimeout(() => server("app").listen(+process.env.A), 50)`,
		"after a server for metrics": `server("metrics").listen(+process.env.A); setTimeout(() => server("app").listen(process.env.PORT), 50)`,
		"beside one for its own use": `server("own").listen(0); server("app").listen(+process.env.A)`,
		"after one for its own use":  `server("own").listen(0); setTimeout(() => server("app").listen(+process.env.A), 30)`,
		"after trying a port":        `const trial = server("trial").listen(+process.env.A, () => trial.close(() => server("app").listen(+process.env.B)))`,
		"and calls itself": `let text; require("http").createServer((req, res) => req.url === "/inner" ? res.end("app") :
			fetch("http://127.0.0.1:" + process.env.A + "/inner").then((r) => r.text()).then((t) => res.end(t))).listen(+process.env.A)`,
	} {
		for how, start := range starts {
			t.Run(name+"/"+how, func(t *testing.T) {
				p := serve(t, "node", appOrder(t, files{"index.js": serverPrelude + code}, start...))
				if got := p.get(t, "/"); got.Body != "app" {
					t.Errorf("got %+v, want app", got)
				}
			})
		}
	}
}

func TestStartCommands(t *testing.T) {
	for name, test := range map[string]struct {
		start []string
		code  files
		want  string
	}{
		"the main module, with arguments and variables": {
			[]string{"env", "MODE=a b", "node", "-r", "./first", "server", "--fast"},
			files{"package.json": `{"version": "1.2"}`, "first.js": "globalThis.first = 1", "server.js": serverPrelude +
				`if (require.main === module) server([process.argv.slice(2), process.env.MODE, process.env.npm_package_version, first]).listen(0)`},
			"--fast,a b,1.2,1",
		},
		"a module whose await never ends": {
			[]string{"node", "a.mjs"}, files{"a.mjs": `import http from "node:http"; http.createServer((_, res) => res.end("app")).listen(0); await new Promise(() => {})`}, "app",
		},
		"an app that is exported before it is ready": {
			[]string{"node", "a.js"}, files{"a.js": serverPrelude + `module.exports = () => "early"; setTimeout(() => server("ready").listen(0), 50)`}, "ready",
		},
		"a handler that never listens": {[]string{"node", "a.js"}, files{"a.js": `setInterval(() => {}, 1000); // Do not call app.listen().
			module.exports = () => "handler"`}, "handler"},
		"a flag of node's own": {[]string{"node", "--expose-gc", "a.js"}, files{"a.js": serverPrelude + `server(typeof gc).listen(0)`}, "function"},
		"workers of a cluster": {
			[]string{"node", "a.js"}, files{"a.js": serverPrelude + `const c = require("cluster"); c.isPrimary ? [c.fork(), c.fork()] : server(c.isWorker).listen(process.env.PORT)`}, "true",
		},
		"an export beside a server for metrics": {nil, files{"index.js": serverPrelude + `server("metrics").listen(0); module.exports = () => "handler"`}, "handler"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := serve(t, "node", appOrder(t, test.code, test.start...)).get(t, "/"); got.Body != test.want {
				t.Errorf("got %+v, want %s", got, test.want)
			}
		})
	}
}

func wantLoadError(t *testing.T, err error, text string) {
	t.Helper()
	if failure, ok := errors.AsType[*LoadError](err); !ok || !strings.Contains(failure.Message+"\n"+failure.Log, text) {
		t.Errorf("Load() = %#v, want a *LoadError with %q", err, text)
	}
}

func TestAppsThatListenTwiceOrNever(t *testing.T) {
	for how, command := range starts {
		t.Run("twice/"+how, func(t *testing.T) {
			order := appOrder(t, files{"index.js": serverPrelude + `server().listen(+process.env.A); server().listen(+process.env.B)`}, command...)
			wantLoadError(t, start(t, "node").load(t, order), "the app listens twice, on ports "+order.Env["A"]+" and "+order.Env["B"])
		})
		t.Run("again after a call/"+how, func(t *testing.T) {
			p := serve(t, "node", appOrder(t, files{"index.js": serverPrelude + `server().listen(+process.env.A).once("request", () => server().listen(+process.env.B))`}, command...))
			if res, err := p.client.Get("http://" + p.address); err == nil {
				res.Body.Close()
			}
			await(t, "the app to be stopped", p.exited)
			p.awaitOutput(t, "the app listens twice")
		})
		t.Run("never, and ends/"+how, func(t *testing.T) {
			want := "index.js exports nothing and never listens"
			if how == "a shell" {
				want = "ended with status 0 before an HTTP server listened\nits last words"
			}
			wantLoadError(t, start(t, "node").load(t, appOrder(t, files{"index.js": `setTimeout(() => console.error("its last words"), 20)`}, command...)), want)
		})
		t.Run("never, and runs on/"+how, func(t *testing.T) {
			p, ctx := start(t, "node"), &deadlineOnCue{Context: t.Context(), cue: make(chan struct{})}
			go func() {
				eventually(t, "the loader to wait", func() bool { return p.waiting.Load() != nil })
				close(ctx.cue)
			}()
			wantLoadError(t, p.Load(ctx, appOrder(t, files{"index.js": `setInterval(() => {}, 1000)`}, command...)), "was still running, but no")
			must(t, p.Close())
			await(t, "the runtime to exit", p.exited)
		})
	}
}

// deadlineOnCue is a context that runs out of time when a test says so.
type deadlineOnCue struct {
	context.Context
	cue chan struct{}
}

func (c *deadlineOnCue) Done() <-chan struct{} { return c.cue }
func (*deadlineOnCue) Err() error              { return context.DeadlineExceeded }

func TestAppThatListensShutsDownByItself(t *testing.T) {
	for how, command := range starts {
		t.Run(how, func(t *testing.T) {
			p := serve(t, "node", appOrder(t, files{"index.js": serverPrelude + `const app = server("app").listen(0);
				process.on("SIGTERM", () => app.close(() => setTimeout(() => console.error("closed the database"), 20)))`}, command...))
			p.get(t, "/")
			p.Drain()
			eventually(t, "a reply that closes its connection", func() bool { return p.open(t, http.MethodGet, "/", http.Header{}, nil).Close })
			p.client.CloseIdleConnections()
			must(t, p.cmd.Process.Signal(syscall.SIGTERM))
			p.awaitCleanExit(t)
			p.awaitOutput(t, "closed the database")
		})
	}
}

// testPython returns the interpreter that has the test apps' packages.
func testPython(t *testing.T) string {
	t.Helper()
	prefix := os.Getenv("STOKE_TEST_PYTHON")
	if prefix == "" {
		missing(t, "the Python packages that hack/test.sh installs")
	}
	return filepath.Join(prefix, "bin", "python")
}

// pythonWithPackages starts the loader on that interpreter.
func pythonWithPackages(t *testing.T) *process {
	t.Helper()
	command := installed(t, "python")
	command[0] = testPython(t)
	return startCommand(t, command)
}

const fastAPI = `import asyncio
from contextlib import asynccontextmanager
from fastapi import FastAPI, Request, WebSocket
from fastapi.responses import StreamingResponse

@asynccontextmanager
async def lifespan(app):
    await asyncio.sleep(0.05)
    yield {"started": START}
    await asyncio.sleep(0.05)
    print("shut down")

app = FastAPI(lifespan=lifespan)

@app.get("/")
def index(request: Request):
    return [request.state.started, request.url.scheme]

@app.get("/stream")
def stream():
    async def forever():
        yield "first"
        await asyncio.Event().wait()
    return StreamingResponse(forever())

@app.websocket("/")
async def echo(socket: WebSocket):
    await socket.accept()
    await socket.send_text(await socket.receive_text())
    await socket.close()
`

func TestASGI(t *testing.T) {
	p := pythonWithPackages(t)
	must(t, p.load(t, Order{Dir: write(t, files{"main.py": "START = True\n" + fastAPI})}))
	if got := read(t, p.open(t, http.MethodGet, "/", http.Header{"X-Forwarded-Proto": {"https"}}, nil)); got.Body != `[true,"https"]` {
		t.Errorf("got %+v, want the state of the lifespan and the caller's scheme", got)
	}

	stream, first := p.open(t, http.MethodGet, "/stream", http.Header{}, nil), make([]byte, len("first"))
	_, err := io.ReadFull(stream.Body, first)
	must(t, errors.Join(err, stream.Body.Close()))

	socket, _, err := websocket.DefaultDialer.Dial("ws://"+p.address, nil)
	must(t, err)
	must(t, socket.WriteMessage(websocket.TextMessage, []byte("ping")))
	if _, echo, err := socket.ReadMessage(); string(echo) != "ping" {
		t.Errorf("The WebSocket answered %q (%v), want ping", echo, err)
	}
	must(t, socket.Close())

	p.Drain()
	eventually(t, "a reply that closes its connection", func() bool { return p.open(t, http.MethodGet, "/", http.Header{}, nil).Close })
	must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.awaitCleanExit(t)
	if diff := cmp.Diff("shut down\n", p.output.String()); diff != "" {
		t.Errorf("The output (-want +got):\n%s", diff)
	}
}

func TestASGILifespanThatFails(t *testing.T) {
	wantLoadError(t, pythonWithPackages(t).load(t, Order{Dir: write(t, files{"main.py": fastAPI})}), "main.py:9: NameError: name 'START' is not defined")
}

func TestScript(t *testing.T) {
	for runtime, test := range map[string]struct{ file, code string }{
		"python": {"jobs/report.py", `import os, sys, time, vendored
if __name__ == "__main__":
    code = sys.stdin.read()
    print("ran", code, "for", os.environ["WHO"])
    if code == "kill":
        os.kill(os.getpid(), 9)
    time.sleep(1000) if code == "for ever" else sys.exit(int(code))`},
		"node": {"jobs/report.js", `if (require.main === module) {
			const code = require("fs").readFileSync(0, "utf8");
			console.log("ran", code, "for", process.env.WHO);
			if (code === "kill") process.kill(process.pid, "SIGKILL");
			setTimeout(() => (process.exitCode = Number(code)), code === "for ever" ? 1e6 : 1);
		}`},
	} {
		t.Run(runtime, func(t *testing.T) {
			order := Order{Entry: claim.Entry{Handler: test.file + ":__main__"}, Env: map[string]string{"WHO": "Ada"}, Dir: write(t, files{"vendored.py": "", test.file: test.code})}
			p := serve(t, runtime, order)
			run := func(input string) reply {
				return read(t, p.open(t, http.MethodPost, "/", http.Header{}, strings.NewReader(input)))
			}
			const text = "text/plain; charset=utf-8"
			want := []reply{{200, text, test.file + " exited with code 0\n"}, {500, text, test.file + " exited with code 3\n"}}
			if diff := cmp.Diff(want, []reply{run("0"), run("3")}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			p.awaitOutput(t, "exited with code 3")
			if output := p.output.String(); !strings.HasPrefix(output, "ran 0 for Ada\nran 3 for Ada\n") {
				t.Errorf("The output is %q, want one run for each call and none for the load", output)
			}
			run("kill")
			p.awaitOutput(t, "ran out of memory")

			conn, err := net.Dial("tcp", p.address)
			must(t, err)
			_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 8\r\n\r\nfor ever")
			must(t, err)
			p.awaitOutput(t, "ran for ever")
			must(t, conn.Close())
			p.awaitOutput(t, "Stopping the script")

			order.Dir = write(t, files{test.file: "\ndef (:"})
			wantLoadError(t, start(t, runtime).load(t, order), test.file+":2: SyntaxError")
		})
	}
}

func TestNodeScriptMayIgnoreALargeBody(t *testing.T) {
	p := serve(t, "node", Order{Entry: claim.Entry{Handler: "job.js:__main__"}, Dir: write(t, files{"job.js": `import "node:fs"; await null`})})
	want := reply{200, "text/plain; charset=utf-8", "job.js exited with code 0\n"}
	for range 2 {
		if got := read(t, p.open(t, http.MethodPost, "/", http.Header{}, strings.NewReader(strings.Repeat("x", 1<<20)))); got != want {
			t.Errorf("Got %v, want %v", got, want)
		}
	}
}

func TestStartupCacheChangesNothing(t *testing.T) {
	for runtime, test := range map[string]struct {
		code         files
		editedFile   string
		want, edited string
	}{
		"node": {files{
			"index.js":  `module.exports = async () => [await require("lib")(), require("./plug" + "in"), (await import("./" + "plugin.js")).default].join(" ")`,
			"plugin.js": `module.exports = "AAAA"`,
			"node_modules/lib/index.js": `const { Worker } = require("worker_threads"), inner = require("./inner");
				try { require.resolve("./made") } catch { require("fs").writeFileSync(__dirname + "/made.js", "") } require("./made");
				module.exports = () => new Promise((done) => new Worker(__dirname + "/worker.js").on("message", (data) => done(inner + " " + data)))`,
			"node_modules/lib/inner.js":  "\nmodule.exports = new Error().stack.match(/inner.js:\\d+/)[0]",
			"node_modules/lib/worker.js": `require("worker_threads").parentPort.postMessage(require("fs").readFileSync(__dirname + "/data", "utf8"))`,
			"node_modules/lib/data":      "data",
		}, "plugin.js", "inner.js:2 data AAAA AAAA", "inner.js:2 data BBBB BBBB"},
		"python": {files{
			"main.py": `import importlib, importlib.metadata, inspect, lib, uuid
plugin = importlib.import_module("plug" + "in")
def handler(request): return " ".join([lib.where(), importlib.metadata.version("lib"), plugin.TEXT, uuid.OWN])`,
			"plugin.py":                  `TEXT = "AAAA"`,
			"uuid.py":                    `OWN = "own"`,
			"lib/__init__.py":            "import os, traceback\ndef where():\n    frame = traceback.extract_stack()[-1]; return f'{os.path.relpath(frame.filename)}:{frame.lineno}'",
			"lib-1.5.dist-info/METADATA": "Name: lib\nVersion: 1.5\n",
		}, "plugin.py", "lib/__init__.py:3 1.5 AAAA own", "lib/__init__.py:3 1.5 BBBB own"},
	} {
		t.Run(runtime, func(t *testing.T) {
			order := Order{Dir: write(t, test.code), CacheDir: t.TempDir(), SaveCache: true}
			expect := func(what, want string) {
				if got := serve(t, runtime, order).get(t, "/"); got.Body != want {
					t.Errorf("%s: got %+v, want %s", what, got, want)
				}
			}
			expect("While saving", test.want)
			if saved, err := os.ReadDir(order.CacheDir); len(saved) == 0 {
				t.Fatalf("Nothing was saved (%v)", err)
			}
			order.SaveCache = false
			must(t, os.RemoveAll(filepath.Join(order.Dir, "node_modules/lib/made.js")))
			expect("From the cache", test.want)
			// The length stays, which is all that V8 itself would compare.
			must(t, os.WriteFile(filepath.Join(order.Dir, test.editedFile), []byte(strings.Replace(test.code[test.editedFile], "AAAA", "BBBB", 1)), 0o600))
			expect("After a file has changed", test.edited)
		})
	}
}

func TestPythonLoadsFromItsStartupCache(t *testing.T) {
	order := Order{CacheDir: t.TempDir(), SaveCache: true, Dir: write(t, files{"lib.py": "", "main.py": `import sys
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(args[1]))
import lib
def handler(request): return str(len(compiled))`})}
	first := serve(t, "python", order).get(t, "/").Body
	order.SaveCache = false
	if diff := cmp.Diff([]string{"1", "0"}, []string{first, serve(t, "python", order).get(t, "/").Body}); diff != "" {
		t.Errorf("The files that each load compiled (-want +got):\n%s", diff)
	}
}

func TestScriptThatCannotImportDoesNotLoad(t *testing.T) {
	for script, want := range map[string]string{
		"'A report.'\nimport os, near\nfrom absent.sub import name": "job.py:3: no module named 'absent'; add it to the dependencies",
		"import sys\nsys.path.append('lib')\nimport absent":         "",
		"try:\n    import absent\nexcept ImportError:\n    pass":    "",
	} {
		got := ""
		if err := start(t, "python").load(t, Order{Dir: write(t, files{"job.py": script, "near.py": ""}), Entry: claim.Entry{Handler: "job.py:__main__"}}); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("Loading %q gave %q, want %q", script, got, want)
		}
	}
}

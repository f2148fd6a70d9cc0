package loader

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Each job goes on until the file $GO exists, and then prints.
const (
	nodeJob = serverPrelude + `const job = () => new Promise((resolve) => {
  const timer = setInterval(() => require("node:fs").existsSync(process.env.GO) && resolve(clearInterval(timer)), 5);
}).then(() => console.log("job done"));
const accept = (req, res) => { job(); res.end(); };
`
	pythonJob = `import asyncio, os, subprocess, threading, time
from concurrent.futures import ThreadPoolExecutor
def job():
    while not os.path.exists(os.environ["GO"]):
        time.sleep(0.005)
    print("job done")
async def async_job():
    while not os.path.exists(os.environ["GO"]):
        await asyncio.sleep(0.005)
    print("job done")
def timer_job():
    print("job done") if os.path.exists(os.environ["GO"]) else asyncio.get_running_loop().call_later(0.005, timer_job)
`
	fastAPIJob = pythonJob + "from fastapi import BackgroundTasks, FastAPI\napp = FastAPI()\n@app.get('/')\n"
)

func awaitWork(t *testing.T, reports <-chan Work, want Work) {
	t.Helper()
	for deadline := time.After(patience); ; {
		select {
		case got := <-reports:
			if got == want {
				return
			} else if got.IsIdle {
				t.Fatalf("The loader is idle, want %+v", want)
			}
		case <-deadline:
			t.Fatalf("gave up waiting for %+v", want)
		}
	}
}

func TestLoaderIsIdleOnlyOnceTheWorkAfterAReplyIsDone(t *testing.T) {
	const listens = `require("node:http").createServer(accept).listen(process.env.PORT); require("node:net").createServer().listen(0);`
	for name, test := range map[string]struct {
		node, python string
		start        []string
		tasks        int
	}{
		"a handler's timer": {node: `module.exports = accept`},
		"waitUntil":         {node: `module.exports = { fetch(request, env, context) { context.waitUntil(job()); return new Response(); } }`, tasks: 1},
		"waitUntil on a timer that keeps no process": {tasks: 1, node: `const keep = setInterval; globalThis.setInterval = (...args) => args[1] == 5 ? keep(...args).unref() : keep(...args);
module.exports = { fetch(request, env, context) { context.waitUntil(job()); return new Response(); } }`},
		"another process of a start command": {
			node: `if (process.argv[2]) job(); else server("").listen(process.env.PORT);`, start: []string{"sh", "-c", "node index.js worker & node index.js"},
		},
		"an app that listens":        {node: listens, start: starts["node"]},
		"an app in another process":  {node: listens, start: starts["a shell"]},
		"a thread":                   {python: "def handler(request): threading.Thread(target=job, daemon=True).start()"},
		"a pool of threads":          {python: "pool = ThreadPoolExecutor()\ndef handler(request): pool.submit(job)"},
		"a task of an async handler": {python: "async def handler(request): asyncio.create_task(async_job())"},
		"a timer of one":             {python: "async def handler(request): timer_job()"},
		"a child process": {python: `def handler(request):
    child = subprocess.Popen('until [ -e "$GO" ]; do sleep 0.01; done; echo job done', shell=True)
    threading.Thread(target=child.wait).start()`},
		"the close of a WSGI reply": {tasks: 1, python: `class Reply(list):
    close = staticmethod(job)
def app(environ, start_response):
    start_response("200 OK", [])
    return Reply([b""])`},
		"ASGI background tasks": {python: fastAPIJob + "def index(tasks: BackgroundTasks): tasks.add_task(job)", tasks: 1},
		"a task of an ASGI app": {python: fastAPIJob + "async def index(): asyncio.create_task(async_job())"},
	} {
		for _, ending := range []string{"with its agent", "after its agent has died"} {
			t.Run(name+" "+ending, func(t *testing.T) {
				code, warm := files{"index.js": nodeJob + test.node}, func(t *testing.T) *process { return start(t, "node") }
				if test.python != "" {
					code, warm = files{"main.py": pythonJob + test.python}, pythonWithPackages
				}
				p, order := warm(t), appOrder(t, code, test.start...)
				order.Env["GO"], order.LingerSeconds = filepath.Join(t.TempDir(), "go"), 2*patience.Seconds()
				must(t, p.load(t, order))
				read(t, p.open(t, http.MethodGet, "/", http.Header{"Connection": {"close"}}, nil))

				if ending != "with its agent" {
					must(t, p.Close())
					p.expectBusy(t, nil)
					must(t, os.WriteFile(order.Env["GO"], nil, 0o644))
					await(t, "the loader to exit", p.exited)
					p.awaitOutput(t, "job done")
					return
				}
				p.Drain()
				reports := p.Finish()
				awaitWork(t, reports, Work{Tasks: test.tasks})
				p.expectBusy(t, reports)
				must(t, os.WriteFile(order.Env["GO"], nil, 0o644))
				awaitWork(t, reports, Work{IsIdle: true})
				p.awaitOutput(t, "job done")
				must(t, p.cmd.Process.Signal(syscall.SIGTERM))
				p.awaitCleanExit(t)
			})
		}
	}
}

// expectBusy waits through several of the loader's checks for work, so that a wrong report of idleness has time to arrive.
// A slow machine can make it pass wrongly, but never fail.
func (p *process) expectBusy(t *testing.T, reports <-chan Work) {
	t.Helper()
	select {
	case <-p.exited:
		t.Fatal("The loader has exited with work to do")
	case work := <-reports:
		t.Fatalf("The loader reports %+v with work to do", work)
	case <-time.After(200 * time.Millisecond):
	}
}

func TestVariablesThatAreReadAtTheStartTakeEffect(t *testing.T) {
	large := strings.Repeat("x", 200<<10)
	for runtime, test := range map[string]struct {
		code            files
		variable, value string
	}{
		"node": {files{
			"preload.cjs": `globalThis.word = process.env.WORD`,
			"index.js":    `export default () => [globalThis.word, process.env.LARGE.length, "STOKE_AGENT" in process.env].join(" ")`,
		}, "NODE_OPTIONS", "--require ./preload.cjs"},
		"python": {files{
			"lib/extra.py": `import os; WORD = os.environ["WORD"]`,
			"main.py":      "import extra, os\ndef handler(request): return f\"{extra.WORD} {len(os.environ['LARGE'])} {'STOKE_AGENT' in os.environ}\".lower()",
		}, "PYTHONPATH", "lib"},
	} {
		t.Run(runtime, func(t *testing.T) {
			p := serve(t, runtime, Order{Dir: write(t, test.code), Env: map[string]string{test.variable: test.value, "WORD": "early", "LARGE": large}})
			if got := p.get(t, "/").Body; got != "early 204800 false" {
				t.Errorf("The function saw %q, want both variables and none of the loader's", got)
			}
			p.client.CloseIdleConnections()
			awaitWork(t, p.Finish(), Work{IsIdle: true})
			must(t, p.cmd.Process.Signal(syscall.SIGTERM))
			p.awaitCleanExit(t)
		})
	}
	for runtime, env := range map[string]map[string]string{"node": {"NODE_OPTIONS": "--no-such-flag"}, "python": {"PYTHONHASHSEED": "never"}} {
		t.Run(runtime+" with a bad value", func(t *testing.T) {
			err := start(t, runtime).load(t, Order{Dir: t.TempDir(), Env: env})
			if failure, ok := errors.AsType[*LoadError](err); runtime == "node" && (!ok || !strings.Contains(failure.Log, "--no-such-flag")) {
				t.Errorf("Load() = %+v, want the words of Node.js in its log", failure)
			}
			for name := range env {
				if err == nil || !strings.Contains(err.Error(), name) {
					t.Errorf("Load() = %v, want an error that names %s", err, name)
				}
			}
		})
	}
}

func TestNodeEnvIsProductionOnlyInAPodThatSetsNone(t *testing.T) {
	code := files{"index.js": `const seen = String(process.env.NODE_ENV); export default () => seen`}
	for _, test := range []struct {
		image, want string
		order       Order
	}{
		{"", "production", Order{IsProduction: true}},
		{"", "staging", Order{IsProduction: true, Env: map[string]string{"NODE_ENV": "staging"}}},
		{"image", "image", Order{IsProduction: true}},
		{"", "undefined", Order{}},
	} {
		if t.Setenv("NODE_ENV", test.image); test.image == "" {
			must(t, os.Unsetenv("NODE_ENV"))
		}
		test.order.Dir = write(t, code)
		if got := serve(t, "node", test.order).get(t, "/").Body; got != test.want {
			t.Errorf("With %q in the image and %+v, NODE_ENV is %s, want %s", test.image, test.order, got, test.want)
		}
	}
}

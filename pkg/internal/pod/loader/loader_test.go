package loader

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var runtimes = []struct {
	name                               string
	hello, stuck, sigterm, environment files
}{{
	name:  "node",
	hello: files{"index.js": `export default (req, res) => res.end("hello")`},
	stuck: files{"index.js": `console.log("importing"); await new Promise(() => {})`},
	sigterm: files{"index.js": `process.once("SIGTERM", () => setTimeout(() => console.log("cleaned up"), 1))
export default () => "hello"`},
	environment: files{"data": "near", "index.js": `import fs from "node:fs"
const seen = [process.env.GREETING, new Date(0).getHours(), fs.readFileSync("data"),
  "STOKE_AGENT" in process.env || "STOKE_PORT" in process.env].join(" ")
export default () => seen`},
}, {
	name:  "python",
	hello: files{"main.py": `def handler(request): return "hello"`},
	stuck: files{"main.py": `import threading; print("importing"); threading.Event().wait()`},
	sigterm: files{"main.py": `import signal
signal.signal(signal.SIGTERM, lambda *_: print("cleaned up"))
def handler(request): return "hello"`},
	environment: files{"data": "near", "main.py": `import os, time
leaked = "STOKE_AGENT" in os.environ or "STOKE_PORT" in os.environ
seen = f"{os.environ['GREETING']} {time.localtime(0).tm_hour} {open('data').read()} {str(leaked).lower()}"
def handler(request): return seen`},
}}

func forEachRuntime(t *testing.T, test func(t *testing.T, i int)) {
	for i, runtime := range runtimes {
		t.Run(runtime.name, func(t *testing.T) { test(t, i) })
	}
}

func (p *process) awaitCleanExit(t *testing.T) {
	t.Helper()
	await(t, "the runtime to exit", p.exited)
	await(t, "Done", p.Done())
	if !p.cmd.ProcessState.Success() {
		t.Errorf("the runtime ended with %v, want status 0", p.cmd.ProcessState)
	}
}

func TestCommandIsNilWithoutALoader(t *testing.T) {
	if got := Command("cobol", "/stoke"); got != nil {
		t.Errorf("Command() = %q, want nil", got)
	}
}

func TestInstallReplacesAnEarlierInstall(t *testing.T) {
	dir := t.TempDir()
	must(t, Install(dir))
	must(t, Install(dir))
}

func TestLifeWithALateAgent(t *testing.T) {
	forEachRuntime(t, func(t *testing.T, i int) {
		agent := freeAddress(t)
		p := spawn(t, installed(t, runtimes[i].name), agent)
		eventually(t, "the function's port", func() bool {
			conn, err := net.Dial("tcp", p.address)
			return err == nil && conn.Close() == nil
		})
		p.accept(t, listen(t, agent.String()))
		if got := p.get(t, "/"); got.Status != http.StatusServiceUnavailable {
			t.Errorf("before the order: got %+v, want 503", got)
		}

		order := Order{Dir: write(t, runtimes[i].hello)}
		must(t, p.load(t, order))
		if p.load(t, order) == nil {
			t.Error("a second order was accepted")
		}
		if got := p.get(t, "/"); got.Body != "hello" {
			t.Errorf("after the order: got %+v, want hello", got)
		}

		must(t, p.Close())
		p.awaitCleanExit(t)
		if got := p.output.String(); got != "" {
			t.Errorf("the runtime printed %q, want nothing", got)
		}
	})
}

func TestEnvironmentIsSetBeforeTheImport(t *testing.T) {
	forEachRuntime(t, func(t *testing.T, i int) {
		greeting := strings.Repeat("é\n", 40_000)
		env := map[string]string{"GREETING": greeting[:60_000], "PADDING": greeting, "TZ": "Asia/Tokyo"}
		p := serve(t, runtimes[i].name, Order{Dir: write(t, runtimes[i].environment), Env: env})
		if diff := cmp.Diff(" 9 near false", strings.TrimPrefix(p.get(t, "/").Body, env["GREETING"])); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestExit(t *testing.T) {
	endings := map[string]func(*process) error{
		"Close":   (*process).Close,
		"SIGTERM": func(p *process) error { return p.cmd.Process.Signal(syscall.SIGTERM) },
	}
	forEachRuntime(t, func(t *testing.T, i int) {
		for name, end := range endings {
			t.Run(name+" in the pool", func(t *testing.T) {
				p := start(t, runtimes[i].name)
				must(t, end(p))
				p.awaitCleanExit(t)
			})
			t.Run(name+" while an import is stuck", func(t *testing.T) {
				p := start(t, runtimes[i].name)
				ctx, cancel := context.WithCancel(t.Context())
				cancel()
				if err := p.Load(ctx, Order{Dir: write(t, runtimes[i].stuck)}); !errors.Is(err, context.Canceled) {
					t.Fatalf("Load() = %v, want the context's error", err)
				}
				p.awaitOutput(t, "importing")
				must(t, end(p))
				p.awaitCleanExit(t)
			})
		}
		for handler, code := range map[string]files{"": runtimes[i].hello, "cleaned up": runtimes[i].sigterm} {
			t.Run("SIGTERM while serving "+handler, func(t *testing.T) {
				p := serve(t, runtimes[i].name, Order{Dir: write(t, code)})
				p.get(t, "/")
				must(t, endings["SIGTERM"](p))
				p.awaitCleanExit(t)
				if diff := cmp.Diff(handler, strings.TrimSpace(p.output.String())); diff != "" {
					t.Errorf("output (-want +got):\n%s", diff)
				}
			})
		}
	})
}

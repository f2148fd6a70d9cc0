package loader

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"stoke.dev/stoke/pkg/internal/pod/claim"
)

// TestMain lets this binary stand in for the agent's, and for a user's program.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case ExecCommand:
		code, err := RunExec()
		if err != nil {
			log.Fatal(err)
		}
		syscall.Exit(code) // Under the race detector, os.Exit(0) takes a second.
	case "serve":
		log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, os.Getenv("GREETING"), os.Getenv(AgentEnv))
		})))
	}
	m.Run()
}

func startExec(t *testing.T, script string, o Order) (*process, error) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	o.Dir = write(t, files{"main": strings.ReplaceAll(script, "SELF", self), "data": ""})
	must(t, os.Chmod(filepath.Join(o.Dir, "main"), 0o755))
	t.Setenv(HostEnv, "127.0.0.1")
	p := startCommand(t, []string{self, ExecCommand})
	t.Cleanup(func() { _ = p.Close(); await(t, "the loader to exit", p.exited) })
	return p, p.load(t, o)
}

func TestExecServesUntilItIsEnded(t *testing.T) {
	for want, end := range map[syscall.Signal]func(*process) error{
		syscall.SIGTERM: func(p *process) error { return p.cmd.Process.Signal(syscall.SIGTERM) },
		syscall.SIGKILL: (*process).Close,
	} {
		p, err := startExec(t, "#!/bin/sh\nexec 'SELF' serve", Order{Env: map[string]string{"GREETING": "hello", "PORT": "invalid"}})
		must(t, err)
		if got := p.get(t, "/").Body; got != "hello" {
			t.Errorf("got %q, want the order's variable and none of the loader's", got)
		}
		must(t, end(p))
		await(t, "the loader to exit", p.exited)
		if got := p.cmd.ProcessState.ExitCode(); got != 128+int(want) {
			t.Errorf("the loader exited with %d, want the code of a program that was %s", got, want)
		}
	}
}

func TestExecFailures(t *testing.T) {
	for _, test := range []struct{ script, handler, message, log string }{
		{"", "other", "other not found", ""},
		{"", "data", "data cannot be run: permission denied", ""},
		{"#!/bin/sh\r\n", "", "main needs an interpreter", ""},
		{"#!/bin/sh\nprintf %03000d 0 >&2; ls main >&2; exit 3", "", "main ended before it listened on $PORT: exit status 3", strings.Repeat("0", 2043) + "main\n"},
	} {
		_, err := startExec(t, test.script, Order{Entry: claim.Entry{Handler: test.handler}})
		if got := new(LoadError); !errors.As(err, &got) || !strings.HasPrefix(got.Message, test.message) || got.Log != test.log {
			t.Errorf("got %#v, want %q with the log %q", err, test.message, test.log)
		}
	}
}

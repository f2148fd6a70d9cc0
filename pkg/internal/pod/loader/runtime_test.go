package loader

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait, so that a fault fails its test rather than hanging the run.
const patience = 30 * time.Second

type files map[string]string

// process is a real interpreter that runs a loader.
type process struct {
	*Loader
	cmd     *exec.Cmd
	address string
	client  *http.Client
	output  *transcript
	exited  chan struct{}
}

func missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func installed(t testing.TB, runtime string) []string {
	t.Helper()
	dir := t.TempDir()
	must(t, Install(dir))
	return Command(runtime, dir)
}

func listen(t testing.TB, address string) *net.TCPListener {
	t.Helper()
	l, err := net.Listen("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l.(*net.TCPListener)
}

func freeAddress(t testing.TB) *net.TCPAddr {
	t.Helper()
	l := listen(t, "127.0.0.1:0")
	must(t, l.Close())
	return l.Addr().(*net.TCPAddr)
}

func spawn(t testing.TB, command []string, agent net.Addr) *process {
	t.Helper()
	if _, err := exec.LookPath(command[0]); err != nil {
		missing(t, command[0]+" on PATH")
	}
	address := freeAddress(t)
	p := &process{
		cmd:     exec.Command(command[0], command[1:]...),
		address: address.String(),
		client:  &http.Client{Timeout: patience, Transport: &http.Transport{}},
		output:  &transcript{},
		exited:  make(chan struct{}),
	}
	p.cmd.Env = append(os.Environ(), AgentEnv+"="+agent.String(), PortEnv+"="+strconv.Itoa(address.Port))
	p.cmd.Stdout, p.cmd.Stderr = p.output, p.output
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("the runtime printed:\n%s", p.output)
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) accept(t testing.TB, agent *net.TCPListener) *process {
	t.Helper()
	must(t, agent.SetDeadline(time.Now().Add(patience)))
	var err error
	p.Loader, err = Accept(agent)
	must(t, err)
	return p
}

func startCommand(t testing.TB, command []string) *process {
	t.Helper()
	agent := listen(t, "127.0.0.1:0")
	return spawn(t, command, agent.Addr()).accept(t, agent)
}

func start(t testing.TB, runtime string) *process {
	t.Helper()
	return startCommand(t, installed(t, runtime))
}

func (p *process) load(t testing.TB, o Order) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return p.Load(ctx, o)
}

func serve(t testing.TB, runtime string, o Order) *process {
	t.Helper()
	p := start(t, runtime)
	must(t, p.load(t, o))
	return p
}

func write(t testing.TB, code files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range code {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

func absolute(t testing.TB, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

type reply struct {
	Status      int
	ContentType string
	Body        string
}

func (p *process) open(t testing.TB, method, path string, header http.Header, body io.Reader) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+p.address+path, body)
	must(t, err)
	req.Header = header
	res, err := p.client.Do(req)
	must(t, err)
	t.Cleanup(func() { _ = res.Body.Close() })
	return res
}

func read(t testing.TB, res *http.Response) reply {
	t.Helper()
	body, err := io.ReadAll(res.Body)
	must(t, err)
	return reply{res.StatusCode, res.Header.Get("Content-Type"), string(body)}
}

func (p *process) get(t testing.TB, path string) reply {
	t.Helper()
	return read(t, p.open(t, http.MethodGet, path, http.Header{}, nil))
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll, deadline := time.Tick(5*time.Millisecond), time.After(patience)
	for !holds() {
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (p *process) awaitOutput(t testing.TB, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the output %q", text), func() bool { return strings.Contains(p.output.String(), text) })
}

func await(t testing.TB, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
	}
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

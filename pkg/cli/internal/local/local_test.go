package local

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/clitest"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
	"stoke.dev/stoke/pkg/internal/pod/loader"
)

// TestMain stands in for the stoke command, which a Server starts as the exec runtime's loader.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == loader.ExecCommand {
		code, _ := loader.RunExec()
		os.Exit(code)
	}
	m.Run()
}

type fixture struct {
	t        *testing.T
	dir, url string
	progress clitest.Output
	stop     func()
}

func serve(t *testing.T, files clitest.Files, routes ...v1.HTTPTriggerSpec) *fixture {
	t.Parallel()
	f, out := &fixture{t: t, dir: clitest.Folder(t, files)}, &clitest.Output{}
	server := &Server{Path: f.dir, Env: map[string]string{"WORD": "hello"}, Routes: routes, Out: out, Progress: terminal.NewProgress(&f.progress)}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := server.Run(ctx, 0); err != nil {
			t.Error(err)
		}
	}()
	f.stop = func() {
		cancel()
		<-ended
	}
	t.Cleanup(f.stop)
	out.Await(t, "\n", 1)
	f.url = strings.TrimSpace(out.String())
	return f
}

func (f *fixture) expect(path string, status int, text string) string {
	f.t.Helper()
	response, err := http.Get(f.url + path)
	clitest.Must(f.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !strings.Contains(string(body), text) {
		f.t.Fatalf("Got %s %q, %v; want %d with %q. So far:\n%s", response.Status, body, err, status, text, &f.progress)
	}
	return string(body)
}

func TestNodeReloadsAndSurvivesMistakes(t *testing.T) {
	clitest.Need(t, "node")
	f := serve(t, clitest.Files{"index.js": "\nexport default = 1"})
	f.expect("/", http.StatusServiceUnavailable, "index.js:2: SyntaxError")
	if told := f.progress.String(); strings.Count(told, "index.js:2: SyntaxError") != 1 {
		t.Errorf("Want the error once, got:\n%s", told)
	}

	clitest.Write(t, f.dir, clitest.Files{"index.js": `export default (req, res) => {
		console.log("\x1b[2J");
		if (req.url === "/crash") process.exit(1);
		return process.env.WORD + " " + req.socket.server.address().address;
	}`})
	f.progress.Await(t, "Loaded in", 1)
	f.expect("/", http.StatusOK, "hello 127.0.0.1")
	f.progress.Await(t, `\x1b[2J`, 1)

	f.expect("/crash", http.StatusBadGateway, "")
	f.progress.Await(t, "has exited", 1)
	f.expect("/", http.StatusOK, "hello")

	clitest.Write(t, f.dir, clitest.Files{"index.js": "throw new Error('not yet')"})
	f.progress.Await(t, "Not loaded; the earlier code serves", 1)
	f.expect("/", http.StatusOK, "hello")

	clitest.Write(t, f.dir, clitest.Files{"index.js": "process.kill(process.pid, 'SIGKILL')"})
	f.progress.Await(t, "Not loaded: the runtime exited", 1)
	f.expect("/", http.StatusOK, "hello")

	clitest.Write(t, f.dir, clitest.Files{"index.js": `export default () => "mended"`})
	f.progress.Await(t, "Loaded in", 3)
	f.expect("/", http.StatusOK, "mended")
}

func TestPythonGetsItsRoute(t *testing.T) {
	clitest.Need(t, "python3")
	f := serve(t, clitest.Files{"main.py": "\ufeffdef handler(request):\r\n    return request.params['id'] + request.path\r\n"},
		v1.HTTPTriggerSpec{Host: "example.com", Prefix: "/orders/{id}", StripPrefix: true}, v1.HTTPTriggerSpec{Path: "/new", Methods: []string{"POST"}})
	f.expect("/orders/a%2Fb/items", http.StatusOK, "a/b/items")
	f.expect("/new", http.StatusMethodNotAllowed, "")
	f.expect("/other", http.StatusNotFound, "")
}

func TestGoProgramEndsWithTheServer(t *testing.T) {
	f := serve(t, clitest.Files{"go.mod": "module example.com/a\n", "main.go": `package main
		import ("fmt"; "net/http"; "os")
		func main() {
			address := "127.0.0.1:" + os.Getenv("PORT")
			http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, address) }))
		}`})
	address := f.expect("/", http.StatusOK, "127.0.0.1:")
	f.stop()
	if conn, err := net.Dial("tcp", address); err == nil {
		conn.Close()
		t.Error("The program still listens")
	}
}

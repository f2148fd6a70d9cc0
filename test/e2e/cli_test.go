//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/command"
	"stoke.dev/stoke/test/internal/sandbox"
)

func TestCLI(t *testing.T) {
	t.Parallel()
	runDevelopers(t, map[string]func(*developer){
		"LifeOfAFunction": (*developer).livesWithAFunction,
		"InvokeAndLogs":   (*developer).invokesAndFollows,
		"Tenant":          (*developer).worksAsATenant,
		"Manifests":       (*developer).keepsManifests,
		"Express":         (*developer).deploysExpress,
		"Go":              (*developer).deploysGo,
		"Image":           (*developer).deploysAnImage,
		"ImportFission":   (*developer).importsFission,
		"ImportKnative":   (*developer).importsKnative,
	})
}

func runDevelopers(t *testing.T, tests map[string]func(*developer)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newDeveloper(t))
		})
	}
}

func newDeveloper(t *testing.T) *developer {
	d := &developer{Sandbox: sandbox.New(t), t: t, binary: stokeBinary, dir: t.TempDir()}
	var err error
	d.env, err = command.Env(t.TempDir())
	d.Must(err)
	return d
}

// developer runs the stoke command in a folder and a namespace of their own.
type developer struct {
	*sandbox.Sandbox
	t           *testing.T
	binary, dir string
	env         []string
}

func (d *developer) write(name, content string) {
	d.t.Helper()
	d.Must(os.MkdirAll(filepath.Dir(filepath.Join(d.dir, name)), 0o700))
	d.Must(os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o600))
}

func (d *developer) app(name string) string {
	dir, err := filepath.Abs(filepath.Join("../apps", name))
	d.Must(err)
	return dir
}

func (d *developer) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(d.t.Context(), 4*cluster.Patience)
	d.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, d.binary, append([]string{"--namespace", d.Namespace}, args...)...)
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), d.env...)
	return cmd
}

// stoke wants the exit code, and the text on either stream. It returns standard output.
func (d *developer) stoke(code int, text string, args ...string) string {
	d.t.Helper()
	var stdout, stderr strings.Builder
	cmd := d.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code || !strings.Contains(stdout.String()+stderr.String(), text) {
		d.t.Fatalf("stoke %q: %v; want the exit code %d and %q in:\n%.2000s%s", args, err, code, text, stdout.String(), &stderr)
	}
	return stdout.String()
}

// awaitAnswer allows for the moment that gateways take to follow a rollout.
func (d *developer) awaitAnswer(want string, args ...string) {
	d.t.Helper()
	d.Await("the answer "+want, func() error {
		if got, err := d.command(append([]string{"invoke"}, args...)...).CombinedOutput(); err != nil || strings.TrimSpace(string(got)) != want {
			return fmt.Errorf("%q (%v)", got, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
}

// start returns a function that reads on until a line has the text.
func (d *developer) start(cmd *exec.Cmd) (await func(text string) string) {
	stdout, err := cmd.StdoutPipe()
	d.Must(err)
	cmd.Stderr = cmd.Stdout
	d.Must(cmd.Start())
	d.t.Cleanup(func() { _ = cmd.Wait() })
	lines := bufio.NewScanner(stdout)
	return func(text string) string {
		d.t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
			d.t.Log(lines.Text())
		}
		d.t.Fatalf("%v ended before it printed %q", cmd, text)
		return ""
	}
}

func (d *developer) livesWithAFunction() {
	code := func(word string) string {
		return "// Saved on Windows\r\nexport default () => '" + word + " ' + process.env.PRICE\r\n"
	}
	d.write("Mon Café/index.js", "\ufeff"+code("one"))
	d.write("Mon Café/logo.png", "\x89PNG")
	url := d.stoke(0, "Created the Environment node", "deploy", "Mon Café", "--env", "PRICE=$$5", "--retain-pods", "1")
	path := "/" + d.Namespace + "/mon-cafe"
	if !strings.HasPrefix(url, "http://") || !strings.HasSuffix(url, path+"\n") {
		d.t.Fatalf("The URL is %q, want one that ends in %s", url, path)
	}
	route := d.Gateway("").Get(path)
	d.AwaitAtEveryGateway(route, call.OK("one $$5"))
	d.stoke(0, "is unchanged", "deploy", "Mon Café")
	d.stoke(1, `belongs to the namespace "kube-system"`, "deploy", "Mon Café", "--route", "/kube-system/cafe/*")
	d.Expect(route, call.OK("one $$5"))

	d.write("Mon Café/index.js", "\nexport default = 1")
	d.stoke(1, "index.js:2: SyntaxError", "deploy", "Mon Café")
	d.Expect(route, call.OK("one $$5"))
	d.stoke(0, `"stoke rollback mon-cafe --namespace `+d.Namespace+`"`, "describe", "mon-cafe")
	d.stoke(0, "LoadFailed", "list")

	d.write("Mon Café/index.js", code("two"))
	d.stoke(0, url, "deploy", "Mon Café")
	d.AwaitReply(route, call.OK("two $$5"))
	if history := d.stoke(0, "failed", "history", "mon-cafe"); strings.Count(history, "mon-cafe-") != 3 {
		d.t.Errorf("Want three revisions, got:\n%s", history)
	}
	d.stoke(0, "back to revision 1", "rollback", "mon-cafe")
	d.AwaitReply(route, call.OK("one $$5"))

	d.stoke(0, "Deleted the Environment node", "delete", "mon-cafe")
	d.awaitNothingLeft()
}

func (d *developer) awaitNothingLeft() {
	d.t.Helper()
	d.Await("all that deploy made to go", func() error {
		if left := d.MustKubectl("get", "stoke,configmaps,controllerrevisions,deployments,secrets", "--output=name"); left != "configmap/kube-root-ca.crt\n" {
			return fmt.Errorf("%q is left", left)
		}
		return nil
	})
}

func (d *developer) invokesAndFollows() {
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.write("echo.js", `console.log("loaded \x1b[2J" + process.env.ROUND);
		export default (req, res) => {
			if (req.url === "/cut") return void res.write("half", () => res.destroy());
			if (req.url !== "/") return void res.writeHead(Number(req.url.slice(1))).end(req.headers.authorization);
			req.pipe(res);
		}`)
	d.stoke(0, "http://echo."+d.Namespace, "deploy", "echo.js", "--no-route", "--initial-pods", "0", "--env", "ROUND=1")
	awaitLog := d.start(d.command("logs", "--follow", "echo"))
	awaitLog("has no pods now")
	d.awaitAnswer("Bearer 1", "echo", "/200", "--header", "Authorization: Bearer 1")
	first := awaitLog(`loaded \x1b[2J1`)
	d.stoke(0, first, "logs", "echo")

	noise := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	d.write("noise", string(noise))
	if got := d.stoke(0, "", "invoke", "echo", "--data", "@noise"); got != string(noise) {
		d.t.Errorf("%d bytes came back as %d others", len(noise), len(got))
	}
	d.stoke(4, "answered 418", "invoke", "echo", "/418")
	d.stoke(5, "answered 503", "invoke", "echo", "/503")
	d.stoke(1, "cut short", "invoke", "echo", "/cut")

	// Each line comes back before the next is sent.
	stream := d.command("invoke", "echo", "--data", "@-")
	stdin, err := stream.StdinPipe()
	d.Must(err)
	awaitEcho := d.start(stream)
	for _, line := range []string{"ping", "pong"} {
		fmt.Fprintln(stdin, line)
		awaitEcho(line)
	}
	d.Must(stdin.Close())

	d.stoke(0, "", "deploy", "echo.js", "--env", "ROUND=2")
	awaitLog(`loaded \x1b[2J2`)
}

func (d *developer) keepsManifests() {
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.write("greet.js", `export default (req) => "hello, " + req.headers["x-stoke-param-name"]`)
	manifests := d.stoke(0, "", "deploy", "greet.js", "--dry-run", "--environment", "node", "--route", "GET "+d.Host("greet")+"/{name}", "--schedule", "@yearly")
	if output, err := d.Kubectl(manifests, "apply", "--filename", "-"); err != nil {
		d.t.Fatalf("%v: %s, from:\n%s", err, output, manifests)
	}
	d.awaitAnswer("hello, Ada", "greet", "/Ada", "--routed")
	d.stoke(1, "was not made by stoke deploy", "deploy", "greet.js")

	// The revision has the code that its ConfigMap has lost.
	code := build.ConfigMap("code", map[string]string{"index.js": `export default () => "one"`})
	d.Deploy(code, build.Function("mine", v1.RuntimeNode, build.FromConfigMap(code.Name)))
	const edited = `export default () => "two"`
	d.Update(code, func() { code.Data["index.js"] = edited })
	d.awaitAnswer("two", "mine")
	d.stoke(0, "no longer has that code", "rollback", "mine", "1")
	d.awaitAnswer("one", "mine")
	d.stoke(0, "", "delete", "mine")
	if d.Refresh(code); code.Data["index.js"] != edited {
		d.t.Errorf("The user's ConfigMap has become %v", code.Data)
	}
}

func (d *developer) deploysExpress() {
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.stoke(0, "in a ConfigMap", "deploy", d.app("express"), "--store", "configmap")
	d.awaitAnswer(`{"hello":"Ada"}`, "express", "/hello/Ada")
	d.stoke(0, `{"a":1}`, "invoke", "express", "/echo", "--data", `{"a": 1}`)
	d.stoke(0, "is unchanged", "deploy", d.app("express"), "--reinstall")
}

func (d *developer) deploysGo() {
	d.Create(build.Environment(v1.RuntimeExec, 1))
	d.stoke(0, "Pushing", "deploy", d.app("go"), "--registry", os.Getenv("KO_DOCKER_REPO")+"/"+d.Namespace)
	d.awaitAnswer("hello, Ada", "go", "/hello/Ada")
	d.stoke(0, "beside the program", "invoke", "go", "/note.txt")
	d.stoke(0, "is unchanged", "deploy", d.app("go"))
}

func (d *developer) deploysAnImage() {
	deploy := []string{"deploy", "--image", d.AppImage(), "--name", "shop"}
	path := "/" + d.Namespace + "/shop"
	d.stoke(0, path, append(deploy, "--port", "9000", "--env", "COLOUR=red")...)
	d.AwaitAtEveryGateway(d.Gateway("").Get(path+"/show?env=PORT&env=COLOUR"), call.OK("9000 red"))
	d.stoke(0, "is unchanged", deploy...)
	d.stoke(0, "9000 red", "invoke", "shop", "/show?env=PORT&env=COLOUR")

	d.stoke(0, "", "delete", "shop")
	d.awaitNothingLeft()
}

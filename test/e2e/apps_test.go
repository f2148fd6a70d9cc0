//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/command"
)

// TestApps deploys ordinary apps with no flag that they need, and no registry.
func TestApps(t *testing.T) {
	t.Parallel()
	runDevelopers(t, map[string]func(*developer){
		"Node":      (*developer).deploysNodeApps,
		"Python":    (*developer).deploysPythonApps,
		"Lifespan":  (*developer).deploysAnASGIProject,
		"Next":      (*developer).deploysNext,
		"Script":    (*developer).schedulesAScript,
		"NamedUser": (*developer).deploysImagesWithUsers,
	})
}

func (d *developer) copyOf(app string) string {
	dir, err := command.CopyApp(app, d.dir)
	d.Must(err)
	return dir
}

// routeOf returns a call to the route that deploy gives a function.
func (d *developer) routeOf(name, path string) call.Request {
	return d.Gateway("").Get("/" + d.Namespace + "/" + name + path)
}

// deployAndWake wants the answer from the pod that proves the code, and then from one that has its start-up cache.
func (d *developer) deployAndWake(dir, want string, flags ...string) {
	d.t.Helper()
	name := filepath.Base(dir)
	d.stoke(0, "for the store", append([]string{"deploy", dir, "--idle-timeout", "1s"}, flags...)...)
	d.awaitAnswer(want, name)
	d.AwaitPods(cluster.OfFunction(name), 0)
	d.stoke(0, want, "invoke", name)
}

func (d *developer) deploysNodeApps() {
	d.Create(build.Environment(v1.RuntimeNode, 1))
	express := d.copyOf("express-api")
	d.deployAndWake(express, `{"app":"express-api","connections":0}`)
	d.stoke(0, `{"receipt":"ey`, "invoke", "express-api", "/orders", "--data", `{"item": "tea", "count": 2}`)

	source, err := os.ReadFile(filepath.Join(express, "server.js"))
	d.Must(err)
	d.write("express-api/server.js", strings.Replace(string(source), `app: "express-api"`, `app: "edited"`, 1))
	output, err := d.command("deploy", express, "--executor", "deployment").CombinedOutput()
	if text := string(output); err != nil || !strings.Contains(text, "Uploading the app") || strings.Contains(text, "Installing") || strings.Contains(text, "Uploading the dependencies") {
		d.t.Errorf("A deploy of one edited line (%v) should install nothing and upload only the app:\n%s", err, output)
	}
	d.awaitAnswer(`{"app":"edited","connections":0}`, "express-api")

	d.deployAndWake(d.app("aws-worker"), `{"app":"aws-worker","clients":2}`, "--env", "AWS_EC2_METADATA_DISABLED=true")
	d.deployAndWake(d.app("hono-ts"), "hono-ts")
	d.deployAndWake(d.app("fastify-ts"), "fastify-ts")
	d.deployAndWake(d.app("workspace/apps/api"), "3 where.ts:4")

	d.write("quiet/index.js", `require("http").createServer(() => {}); setInterval(() => {}, 1000)`)
	d.stoke(1, "no plain HTTP server listened in time", "deploy", "quiet", "--start-timeout", "5s")
}

func (d *developer) deploysPythonApps() {
	d.Create(build.Environment(v1.RuntimePython, 1))
	d.deployAndWake(d.app("flask-api"), `{"app":"flask-api","received":0}`)
	d.stoke(0, "is unchanged", "deploy", d.app("flask-api"), "--reinstall")
	d.deployAndWake(d.app("django-site"), `{"app": "django-site", "received": 0}`)
	d.deployAndWake(d.app("fastapi-api"), `{"app":"fastapi-api"}`)
	d.stoke(4, "count", "invoke", "fastapi-api", "/orders", "--data", `{"item": "tea"}`)
}

func (d *developer) deploysAnASGIProject() {
	d.Create(build.Environment(v1.RuntimePython, 1))
	const name = "fastapi-project"
	d.stoke(0, "Adding uvicorn", "deploy", d.app(name))
	d.AwaitAtEveryGateway(d.routeOf(name, "/"), call.OK(`"fastapi-project"`))

	socket, _, err := websocket.DefaultDialer.Dial(fmt.Sprintf("ws://%s/%s/%s/echo", d.Cluster.Gateway, d.Namespace, name), nil) //nolint:bodyclose // It needs no closing.
	d.Must(err)
	d.Must(socket.WriteMessage(websocket.TextMessage, []byte("ping")))
	if _, echo, err := socket.ReadMessage(); string(echo) != "ping" {
		d.t.Errorf("The WebSocket answered %q (%v), want ping", echo, err)
	}
	d.Must(socket.Close())

	pod := d.AwaitPods(cluster.OfFunction(name), 1)[0]
	log, err := d.Cluster.Kube.CoreV1().Pods(d.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: "function", Follow: true}).Stream(d.t.Context())
	d.Must(err)
	defer log.Close()
	d.stoke(0, "", "deploy", d.app(name), "--idle-timeout", "1s")
	if printed, err := io.ReadAll(log); !strings.Contains(string(printed), "the lifespan has ended") {
		d.t.Errorf("On the way to zero, the pod printed %q (%v)", printed, err)
	}
}

func (d *developer) deploysNext() {
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.stoke(0, "node server.js", "deploy", d.app("next-site"))
	d.AwaitAtEveryGateway(d.routeOf("next-site", "/note.txt"), call.OK("a public file\n"))
	// The first is of the build. The page is rendered again only if Next.js can write its cache.
	seen := map[string]bool{}
	d.Await("the page to change twice", func() error {
		reply := d.routeOf("next-site", "/").Do(d.t.Context())
		if reply.Status != http.StatusOK {
			d.t.Fatalf("The reply is %v", reply)
		}
		if seen[regexp.MustCompile(`rendered at \d+`).FindString(reply.Body)] = true; len(seen) < 3 {
			return fmt.Errorf("only %v", seen)
		}
		return nil
	})
	if log := d.stoke(0, "", "logs", "next-site"); strings.Contains(log, "Error") {
		d.t.Errorf("Next.js printed:\n%s", log)
	}
}

func (d *developer) schedulesAScript() {
	d.Create(build.Environment(v1.RuntimePython, 1))
	d.write("report/requirements.txt", "sqlparse")
	d.write("report/report.py", "import os, sys, sqlparse\nprint('reporting')\nsys.exit(int(os.environ['CODE']))")
	trigger := &v1.TimeTrigger{ObjectMeta: d.Named("report")}
	lastRun := func() any {
		if run := trigger.Status.LastRun; run != nil {
			return run.Result
		}
		return nil
	}
	d.stoke(0, "report.py:__main__", "deploy", "report", "--schedule", "@every 2s", "--env", "CODE=0")
	d.AwaitState(trigger, v1.RunSucceeded, lastRun)
	d.stoke(0, "", "deploy", "report", "--env", "CODE=3")
	d.AwaitState(trigger, v1.RunFailed, lastRun)
	d.stoke(5, "exited with code 3", "invoke", "report")
}

func (d *developer) deploysImagesWithUsers() {
	d.stoke(0, "whose ID is 1234", "deploy", "--name", "named", "--image", d.imageOfUser("shop"))
	d.stoke(1, "--user", "deploy", "--name", "root", "--image", d.imageOfUser(""))
	d.stoke(0, "Ready", "deploy", "--name", "root", "--image", d.imageOfUser(""), "--user", "shop")
	for _, name := range []string{"named", "root"} {
		if id := d.AwaitPods(cluster.OfFunction(name), 1)[0].Spec.SecurityContext.RunAsUser; id == nil || *id != 1234 {
			d.t.Errorf("The function %s runs as %v, want 1234", name, id)
		}
	}
}

// imageOfUser pushes the test app with another USER, and an /etc/passwd that has the user shop.
func (d *developer) imageOfUser(user string) string {
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	d.Must(archive.AddFS(fstest.MapFS{"etc/passwd": {Data: []byte("root:x:0:0::/:/bin/sh\nshop:x:1234:1234::/:/bin/sh\n"), Mode: 0o644}}))
	d.Must(archive.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil })
	d.Must(err)
	image, err := crane.Pull(d.AppImage())
	d.Must(err)
	config, err := image.ConfigFile()
	d.Must(err)
	config.Config.User = user
	image, err = mutate.Config(image, config.Config)
	d.Must(err)
	image, err = mutate.AppendLayers(image, layer)
	d.Must(err)
	reference := fmt.Sprintf("%s/%s/app:user-%s", os.Getenv("KO_DOCKER_REPO"), d.Namespace, user)
	d.Must(crane.Push(image, reference))
	return reference
}

//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/google/go-cmp/cmp"

	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
)

const fissionSample = "../../pkg/cli/internal/migrate/testdata/fission-spec"

// applyImport returns once all that the import printed is Ready.
func (d *developer) applyImport(args ...string) {
	d.t.Helper()
	d.write("stoke.yaml", d.stoke(0, "", append([]string{"import"}, args...)...))
	d.MustKubectl("apply", "--filename", d.dir+"/stoke.yaml")
	d.MustKubectl("wait", "--for", "condition=Ready", "--timeout", cluster.Patience.String(), "--filename", d.dir+"/stoke.yaml")
}

func (d *developer) importsFission() {
	standIn, err := cluster.FissionImage()
	d.Must(err)
	gateway := d.Gateway(d.Host("shop"))
	edits := strings.NewReplacer(
		"ghcr.io/fission/node-env", standIn, "ghcr.io/fission/python-env", standIn, "nginxinc/nginx-unprivileged", d.AppImage(),
		"runtime:\n    container:\n", "runtime:\n    container:\n      env: [{name: LOADS, value: v2}]\n",
		"poolsize: 3", "poolsize: 0", `host: ""`, "host: "+gateway.Host,
	)
	sample := map[string]string{}
	d.Must(fs.WalkDir(os.DirFS(fissionSample), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(fissionSample + "/" + name)
		sample[name] = string(text)
		d.write(name, edits.Replace(sample[name]))
		return err
	}))
	d.MustKubectl("create", "secret", "generic", "db", "--from-literal", "user=ada")
	d.MustKubectl("create", "configmap", "flags", "--from-literal", "mode=live")
	d.applyImport("specs")

	type report struct {
		Target string
		Loaded struct {
			Entrypoint string
			Code       map[string]string
		}
		Header http.Header
		Files  map[string]string
	}
	ask := func(request call.Request) (r report) {
		d.Await("an answer to "+request.String(), func() error {
			if reply := request.Do(d.t.Context()); !reply.Succeeded() {
				return fmt.Errorf("got %v", reply)
			}
			return nil
		})
		d.Decode(request.Do(d.t.Context()), &r)
		return r
	}
	greeting, totals := ask(gateway.Get("/greet/Ada")), ask(d.Service("report").Get("/?files=/secrets/*/*/*"))
	want := []any{
		"/", "Ada", map[string]string{"/userfunc/deployarchive": sample["greet.js"]},
		"main.main", map[string]string{"/userfunc/deployarchive/main.py": sample["report/main.py"], "/userfunc/deployarchive/totals.py": sample["report/totals.py"]},
		// The code spells out the namespace that it had.
		"ada",
	}
	got := []any{
		greeting.Target, greeting.Header.Get("X-Fission-Params-Name"), greeting.Loaded.Code,
		totals.Loaded.Entrypoint, totals.Loaded.Code,
		totals.Files["/secrets/default/db/user"],
	}
	if diff := cmp.Diff(want, got); diff != "" {
		d.t.Errorf("The images were given (-want +got):\n%s", diff)
	}
	d.AwaitReply(gateway.Post("/greet/Ada", ""), call.Refused(http.StatusMethodNotAllowed, "method-not-allowed"))
	d.AwaitReply(gateway.Get("/site/show?env=PORT"), call.OK("8080"))
}

func (d *developer) importsKnative() {
	d.MustKubectl("create", "secret", "generic", "db", "--from-literal", "user=ada")
	d.write("service.yaml", `
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: shop}
spec:
  template:
    metadata:
      annotations: {autoscaling.knative.dev/max-scale: "1"}
    spec:
      containerConcurrency: 5
      timeoutSeconds: 2
      containers:
      - image: `+d.AppImage()+`
        ports: [{name: h2c, containerPort: 9000}]
        readinessProbe: {httpGet: {path: /show}}
        volumeMounts: [{name: db, mountPath: /secrets/db}]
      volumes: [{name: db, secret: {secretName: db}}]
  traffic: [{latestRevision: true, percent: 100, tag: next}]
`)
	d.applyImport("service.yaml", "--domain", "example.com")

	host := "shop." + d.Namespace + ".example.com"
	for _, request := range []call.Request{d.Gateway(host), d.Gateway("next-" + host), d.Service("shop")} {
		d.AwaitReply(request.Get("/show?env=K_SERVICE&env=PORT&file=/secrets/db/user"), call.OK("shop 9000 ada"))
	}
	d.AwaitReply(d.Gateway(host).Get("/?ms=5000"), call.Refused(http.StatusGatewayTimeout, "timeout"))
}

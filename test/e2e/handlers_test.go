//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/sandbox"
)

var pythonPackages = filepath.Join(os.Getenv("STOKE_TEST_PYTHON"), "lib/python3.13/site-packages")

func TestHandlerForms(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	s.Deploy(build.Environment(v1.RuntimeNode, 1), build.Environment(v1.RuntimePython, 1))
	for _, fn := range []*v1.Function{
		build.Node("node-esm", `import { text } from "node:stream/consumers";
export default async (req, res) => res.end(req.method + " " + await text(req));`),
		build.Node("node-commonjs", `const { text } = require("node:stream/consumers");
module.exports = async (req, res) => res.end(req.method + " " + await text(req));`),
		build.Python("python-plain", `def handler(request):
    return f"{request.method} {request.text}"`),
		build.Python("python-async", `import asyncio
async def handler(request):
    await asyncio.sleep(0)
    return f"{request.method} {request.text}"`),
	} {
		t.Run(fn.Name, func(t *testing.T) {
			s := s.For(t)
			s.Deploy(fn)
			s.Expect(s.Route(fn).Post("/", "grüße"), call.OK("POST grüße"))
		})
	}
}

func TestFrameworksFromArchives(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	s.Deploy(build.Environment(v1.RuntimeNode, 1), build.Environment(v1.RuntimePython, 1))
	for _, app := range []struct {
		name         string
		runtime      v1.Runtime
		needs        string
		dependencies []string
	}{
		{name: "express", runtime: v1.RuntimeNode, needs: "../apps/express/node_modules"},
		{name: "hono", runtime: v1.RuntimeNode, needs: "../apps/hono/node_modules"},
		{
			name: "flask", runtime: v1.RuntimePython, needs: filepath.Join(pythonPackages, "flask"),
			dependencies: []string{"--directory", pythonPackages, "flask", "werkzeug", "jinja2", "markupsafe", "itsdangerous", "click", "blinker"},
		},
	} {
		t.Run(app.name, func(t *testing.T) {
			s := s.For(t)
			if _, err := os.Stat(app.needs); err != nil && os.Getenv("CI") != "true" {
				t.Skip("The app's dependencies are not installed:", err)
			}
			code := build.ConfigMap(app.name, nil)
			code.BinaryData = map[string][]byte{"code.tar.gz": archive(t, filepath.Join("../apps", app.name), app.dependencies...)}
			fn := build.Function(app.name, app.runtime, build.FromConfigMap(code.Name))
			s.Deploy(code, fn)
			request := s.Route(fn).WithHeader("Content-Type", "application/json")

			for _, request := range []call.Request{request.Get("/hello/Ada%20L"), request.Post("/echo", `{"hello": "Ada L"}`)} {
				var got map[string]string
				s.Decode(request.Do(t.Context()), &got)
				if diff := cmp.Diff(map[string]string{"hello": "Ada L"}, got); diff != "" {
					t.Errorf("%v (-want +got):\n%s", request, diff)
				}
			}
		})
	}
}

// archive packs a folder as users do, with tar.
func archive(t *testing.T, dir string, moreArgs ...string) []byte {
	t.Helper()
	args := append([]string{"--create", "--gzip", "--dereference", "--exclude", "__pycache__", "--file", "-", "--directory", dir, "."}, moreArgs...)
	command := exec.CommandContext(t.Context(), "tar", args...)
	command.Stderr = t.Output()
	packed, err := command.Output()
	if err != nil {
		t.Fatalf("Packing %s: %v", dir, err)
	}
	return packed
}

package cli

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stoke.dev/stoke/pkg/cli/internal/clitest"
)

const apiSettings = "apiVersion: stoke.dev/v1\nkind: Function\nmetadata: {name: api}\nspec: {timeout: 7m}\n"

func TestInitWritesAStarterOnlyInAnEmptyFolder(t *testing.T) {
	for name, test := range map[string]struct {
		before clitest.Files
		args   []string
		want   []string
	}{
		"an empty folder":  {clitest.Files{}, nil, []string{".gitignore", "index.js", "package.json", "stoke.yaml"}},
		"a new repository": {clitest.Files{"README.md": "ours", ".gitignore": "ours"}, []string{"--runtime", "python"}, []string{".gitignore", "README.md", "main.py", "stoke.yaml"}},
		"an app":           {clitest.Files{"server.js": "ours"}, nil, []string{"server.js", "stoke.yaml"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := clitest.Folder(t, test.before)
			if _, stderr, code := stokeCommand(t, append([]string{"init", dir, "--name", "shop"}, test.args...)...); code != 0 {
				t.Fatal(stderr)
			}
			after := clitest.Read(t, dir)
			if diff := cmp.Diff(test.want, slices.Sorted(maps.Keys(after))); diff != "" {
				t.Error("The files (-want, +got):", diff)
			}
			for name, text := range test.before {
				if after[name] != text {
					t.Errorf("%s was overwritten", name)
				}
			}
			if stdout, stderr, _ := stokeCommand(t, "deploy", dir, "--dry-run", "--no-install", "-n", "dev"); !strings.Contains(stdout, "prefix: /dev/shop") {
				t.Errorf("The manifests lack the default route:\n%s%s", stdout, stderr)
			}
			if _, stderr, code := stokeCommand(t, "init", dir); code != 1 || !strings.Contains(stderr, "exists already") {
				t.Errorf("A second init ended with %d: %s", code, stderr)
			}
		})
	}
}

func TestWhenAFileAppliesToADeploy(t *testing.T) {
	dir := clitest.Folder(t, clitest.Files{"stoke.yaml": apiSettings, "index.js": "code", "api.js": "code", "other.js": "code"})
	t.Chdir(dir)
	for _, test := range []struct {
		args   string
		code   int
		isUsed bool
		stderr string
	}{
		{"", 0, true, "Using the settings in stoke.yaml"},
		{"api.js", 0, true, ""},
		{"--image example.com/api:1", 0, true, ""},
		{"--image example.com/web:1 --name api", 0, true, ""},
		{"other.js", 0, false, "stoke.yaml is for the function api, so it is not used"},
		{"--image example.com/web:1 --name web", 0, false, "so it is not used"},
		{"--image example.com/web:1", 2, false, "give --name api to use it, or --name web to deploy without it"},
		{". --name web", 2, false, "stoke.yaml names the function api"},
		{"--route /a", 2, false, "change them there, and leave out --route"},
		{"--from api", 2, false, "expected NAMESPACE/NAME"},
	} {
		stdout, stderr, code := stokeCommand(t, append([]string{"deploy", "--dry-run"}, strings.Fields(test.args)...)...)
		if code != test.code || strings.Contains(stdout, "timeout: 7m") != test.isUsed || !strings.Contains(stderr, test.stderr) {
			t.Errorf("deploy %s in %s ended with %d:\n%s%s", test.args, filepath.Base(dir), code, stdout, stderr)
		}
	}
}

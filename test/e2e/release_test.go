//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/sandbox"
)

const (
	checkout       = "../.."
	releaseVersion = "v0.0.0-test"
)

// TestRelease builds and reinstalls Stoke before it is parallel, since either would disturb other tests.
func TestRelease(t *testing.T) {
	dir, platform := t.TempDir(), runtime.GOOS+"/"+runtime.GOARCH
	mustRun(t, checkout, "hack/release.sh", "--platforms", platform, "--output", dir, releaseVersion)
	folder := "stoke_" + releaseVersion + "_" + runtime.GOOS + "_" + runtime.GOARCH
	if checked := mustRun(t, dir, "sha256sum", "-c", "checksums.txt"); strings.Count(checked, ": OK") != 2 {
		t.Errorf("Want a checksum of the archive and of release.yaml, got:\n%s", checked)
	}
	mustRun(t, dir, "tar", "-xzf", folder+".tar.gz", folder+"/stoke", folder+"/LICENSE", folder+"/third_party/github.com/spf13/cobra")
	binaries := map[string]string{"Archive": filepath.Join(dir, folder, "stoke"), "Clone": installFromClone(t)}
	if got, want := mustRun(t, dir, binaries["Archive"], "version"), "stoke "+releaseVersion+" "+platform+"\n"; got != want {
		t.Errorf("The version is %q, want %q", got, want)
	}
	manifest := filepath.Join(dir, "release.yaml")
	t.Run("Reinstall", func(t *testing.T) { testReinstall(t, manifest) })
	t.Parallel()

	t.Run("Manifest", func(t *testing.T) {
		text, err := os.ReadFile(manifest)
		if err != nil {
			t.Fatal(err)
		}
		pushed := regexp.MustCompile(`/(agent|controller|gateway|webhook):` + releaseVersion + `@sha256:`)
		if images := pushed.FindAll(text, -1); len(images) != 4 || strings.Contains(string(text), "ko://") {
			t.Errorf("Want all four images by digest, got %s", images)
		}
	})
	for name, binary := range binaries {
		t.Run(name, func(t *testing.T) {
			if binary == "" {
				t.Skip("This is not a git checkout.")
			}
			t.Parallel()
			d := &developer{Sandbox: sandbox.New(t), t: t, binary: binary, dir: t.TempDir()}
			d.write("hello.js", `export default () => "hello"`)
			d.stoke(0, d.Host("hello"), "deploy", "hello.js", "--route", d.Host("hello")+"/")
			d.AwaitReply(d.Gateway(d.Host("hello")), call.OK("hello"))
			d.stoke(0, "hello", "invoke", "hello")
		})
	}
}

// installFromClone builds the last commit, and removes the clone, which the command must not need.
func installFromClone(t *testing.T) (binary string) {
	root, err := filepath.Abs(checkout)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		return ""
	}
	dir := t.TempDir()
	mustRun(t, dir, "git", "clone", "--quiet", "--depth", "1", "file://"+root, "clone")
	// With these settings, it finds every package in the build cache.
	mustRun(t, filepath.Join(dir, "clone"), "env", "CGO_ENABLED=0", "GOBIN="+dir, "go", "install", "-trimpath", "./cmd/stoke")
	mustRun(t, dir, "rm", "-rf", "clone")
	return filepath.Join(dir, "stoke")
}

func mustRun(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	return string(output)
}

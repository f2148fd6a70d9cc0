// Package command builds the stoke command, and finds the apps that tests and benchmarks deploy with it.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Build compiles the command into dir, and returns its path.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "stoke")
	compile := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", binary, "stoke.dev/stoke/cmd/stoke")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := compile.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the command: %w\n%s", err, output)
	}
	return binary, nil
}

// Env returns the variables with which the command keeps its cache in dir, and installs Python packages from the
// wheels that hack/test.sh has made.
func Env(dir string) ([]string, error) {
	python := os.Getenv("STOKE_TEST_PYTHON")
	if python == "" {
		return nil, errors.New("STOKE_TEST_PYTHON is not set: run this through hack/test.sh or hack/benchmark.sh")
	}
	return []string{
		"STOKE_CACHE_DIR=" + dir, "PIP_NO_INDEX=1", "PIP_FIND_LINKS=" + filepath.Join(python, "wheels"),
		"npm_config_prefer_offline=true", "NEXT_TELEMETRY_DISABLED=1",
	}, nil
}

// CopyApp copies one of test/apps into dir, and returns the copy's path.
func CopyApp(name, dir string) (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	copied := filepath.Join(dir, name)
	return copied, os.CopyFS(copied, os.DirFS(filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "test", "apps", name)))
}

package build

import (
	"context"
	"errors"
	"fmt"
	"os"

	"stoke.dev/stoke/pkg/cli/internal/project"
)

// newestGlibc is the minor version in Debian 12, on which the oldest supported stock images are built.
const newestGlibc = 36

// FindPython returns this machine's interpreter.
func FindPython(purpose string) (string, error) { return FindTool(purpose, "python3", "python") }

func (w *Workspace) installPython(ctx context.Context) error {
	python, err := FindPython("install from requirements.txt")
	if err != nil {
		return err
	}
	args := []string{"-m", "pip", "install", "--requirement", project.Requirements, "--target", ".",
		"--no-compile", "--no-input", "--quiet", "--disable-pip-version-check"}
	target, advice := w.platform.String(), "mend that, or bring your own packages with --no-install"
	if w.platform != nil {
		if w.platform.Python == "" {
			return errors.New("the name of the Environment's image does not tell its version of Python; give it, as in --python-version 3.13")
		}
		args = append(args, w.platform.pipArgs()...)
		target, advice = fmt.Sprintf("Python %s on %s", w.platform.Python, w.platform), "each package needs a wheel for that, or else deploy an --image"
	}

	w.progress.Printf("Installing from requirements.txt for %s", target)
	// Many have pip refuse to work outside a virtual environment, to protect what --target does not touch.
	if _, err := w.run(ctx, w.Dir, []string{"PIP_REQUIRE_VIRTUALENV=0", "PIP_USER=0"}, python, args...); err != nil {
		return fmt.Errorf("pip could not install from requirements.txt for %s, and says why above; %s", target, advice)
	}
	// The packages' commands name this machine's interpreter. The user's own files are copied again.
	return os.RemoveAll(w.path("bin"))
}

func (p *Platform) pipArgs() []string {
	args := []string{"--only-binary=:all:", "--implementation=cp", "--python-version=" + p.Python}
	arch := architectures[p.Arch].pip
	if p.IsMusl {
		return append(args, "--platform=musllinux_1_2_"+arch, "--platform=musllinux_1_1_"+arch)
	}
	// pip does not infer that a newer C library runs wheels for an older one.
	for minor := newestGlibc; minor >= 5; minor-- {
		args = append(args, fmt.Sprintf("--platform=manylinux_2_%d_%s", minor, arch))
	}
	return append(args, "--platform=manylinux2014_"+arch)
}

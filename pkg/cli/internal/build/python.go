package build

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// newestGlibc is the minor version in Debian 12, on which the oldest supported stock images are built.
const newestGlibc = 36

// recordedTrace matches the line of a RECORD for a command, or for a package's origin.
var recordedTrace = regexp.MustCompile(`(?m)^((\.\./)+bin/|.*\.dist-info/direct_url\.json,).*\n`)

// FindPython returns this machine's interpreter.
func FindPython(purpose string) (string, error) { return FindTool(purpose, "python3", "python") }

func (w *Workspace) installPython(ctx context.Context, p *project.Project) error {
	python, err := FindPython("install from requirements.txt")
	if err != nil {
		return err
	}
	// In the code's own folder, pip would skip each package whose top folder is there, such as google.
	packages, err := os.MkdirTemp(w.Scratch, "packages-")
	if err != nil {
		return err
	}
	args := []string{"-m", "pip", "install", "--requirement", project.Requirements, "--target", packages,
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
	if err := errors.Join(dropTraces(packages), os.RemoveAll(w.Dir)); err != nil {
		return err
	}
	// The user's own files are copied again, over the packages.
	w.copied = nil
	if err := os.Rename(packages, w.Dir); err != nil {
		return err
	}
	if i := slices.IndexFunc(p.Files, func(f tree.File) bool { _, err := os.Lstat(w.copyOf(f)); return err == nil }); i >= 0 {
		w.progress.Printf("Your %s replaces what a package has under that name", p.Files[i].Name)
	}
	return nil
}

// dropTraces removes what tells of this machine: the packages' commands, which name its interpreter, the
// paths that packages came from, and the hashes of both.
func dropTraces(packages string) error {
	records, err := fs.Glob(os.DirFS(packages), "*.dist-info/RECORD")
	if err != nil {
		return err
	}
	for _, record := range records {
		record = filepath.Join(packages, record)
		text, err := os.ReadFile(record)
		if err != nil {
			return err
		}
		origin := filepath.Join(filepath.Dir(record), "direct_url.json")
		if err := errors.Join(os.WriteFile(record, recordedTrace.ReplaceAll(text, nil), 0o600), os.RemoveAll(origin)); err != nil { //nolint:gosec // Both lie in our own temporary folder.
			return err
		}
	}
	return os.RemoveAll(filepath.Join(packages, "bin"))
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

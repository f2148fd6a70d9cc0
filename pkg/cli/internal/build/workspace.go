// Package build makes a project ready to load, in a copy: it installs the dependencies or compiles the code.
package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/text/unicode/norm"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/terminal"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// Workspace is a temporary copy of a project. A later Build installs again only if the dependencies have changed.
type Workspace struct {
	// Dir holds the code as a pod gets it. Each install makes a new one, and leaves the old to the code that
	// runs there. Scratch is for anything else. All of them go with the Workspace.
	Dir, Scratch string

	platform *Platform
	progress *terminal.Progress
	copied   []tree.File
	// installedFrom lists the files whose dependencies are in Dir.
	installedFrom []tree.File
}

// NewWorkspace builds for a pod's platform, or with none for this machine.
func NewWorkspace(platform *Platform, progress *terminal.Progress) (*Workspace, error) {
	scratch, err := os.MkdirTemp("", "stoke-")
	if err != nil {
		return nil, err
	}
	// Runtimes report real paths, and on macOS the temporary folder is behind a link.
	if scratch, err = filepath.EvalSymlinks(scratch); err != nil {
		return nil, err
	}
	return &Workspace{Dir: filepath.Join(scratch, "function"), Scratch: scratch, platform: platform, progress: progress}, nil
}

// Close removes the copy.
func (w *Workspace) Close() error { return os.RemoveAll(w.Scratch) }

// Build brings Dir up to date with the project.
func (w *Workspace) Build(ctx context.Context, p *project.Project) error {
	if p.Language == project.Go {
		return w.buildGo(ctx, p)
	}
	if from := dependencyFiles(p); !slices.Equal(from, w.installedFrom) {
		if err := w.reinstall(ctx, p); err != nil {
			return err
		}
		w.installedFrom = from
	}
	// After an install, this also undoes what the installer did to the user's files.
	if err := w.copy(p, p.Files); err != nil {
		return err
	}
	if p.Language == project.Exec {
		return mendScript(w.path(p.Entry()))
	}
	return w.mendSources(p)
}

// dependencyFiles returns the files that decide what is installed.
func dependencyFiles(p *project.Project) []tree.File {
	if p.NoInstall || !p.Has(p.Language.Manifest()) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Files), func(f tree.File) bool {
		return f.Name != p.Language.Manifest() && !slices.Contains(lockFiles, f.Name)
	})
}

// reinstall moves to a new Dir, unless the install there fails.
func (w *Workspace) reinstall(ctx context.Context, p *project.Project) error {
	dir, err := os.MkdirTemp(w.Scratch, "function-")
	if err != nil {
		return err
	}
	next := Workspace{Dir: dir, Scratch: w.Scratch, platform: w.platform, progress: w.progress}
	if err := next.install(ctx, p); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	*w = next
	return nil
}

func (w *Workspace) install(ctx context.Context, p *project.Project) error {
	if dependencyFiles(p) == nil {
		return nil
	}
	if err := w.copy(p, p.Files); err != nil {
		return err
	}
	if p.Language == project.Node {
		return w.installNode(ctx, p)
	}
	return w.installPython(ctx, p)
}

func (w *Workspace) path(name string) string { return filepath.Join(w.Dir, filepath.FromSlash(name)) }

// copyOf composes the accents of a file's name, as a pod does when it unpacks an archive.
func (w *Workspace) copyOf(file tree.File) string { return w.path(norm.NFC.String(file.Name)) }

// copy replaces the files of the last copy.
func (w *Workspace) copy(p *project.Project, files []tree.File) error {
	if err := os.MkdirAll(w.Dir, 0o700); err != nil {
		return err
	}
	for _, file := range w.copied {
		if err := os.RemoveAll(w.copyOf(file)); err != nil {
			return err
		}
	}
	w.copied = files
	for _, file := range files {
		if err := copyFile(w.copyOf(file), p.Path(file.Name), norm.NFC.String(file.Link)); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(to, from, link string) error {
	// What was a directory at the last copy may be a file now.
	if err := errors.Join(os.RemoveAll(to), os.MkdirAll(filepath.Dir(to), 0o700)); err != nil {
		return err
	}
	if link != "" {
		return os.Symlink(filepath.FromSlash(link), to)
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o700) //nolint:gosec // Any file may be a program.
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// run returns what a tool printed. If it fails, the user is shown that.
func (w *Workspace) run(ctx context.Context, dir string, env []string, tool string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = append(cmd.Environ(), env...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if err != nil && ctx.Err() == nil {
		w.progress.Block(stdout.String() + stderr.String())
	}
	return string(bytes.TrimSpace(stdout.Bytes())), err
}

// ErrNoTool is the cause of a failure that no change to the code will mend.
var ErrNoTool = errors.New("not on the PATH")

// FindTool returns the first of the programs that is installed.
func FindTool(purpose string, names ...string) (string, error) {
	for _, name := range names {
		if location, err := exec.LookPath(name); err == nil {
			return location, nil
		}
	}
	return "", fmt.Errorf("%s is needed to %s, and is %w; install it", names[0], purpose, ErrNoTool)
}

package build

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// buildGo compiles in the project's own folder instead of a copy, since the Go module may include files above that folder.
// It writes nothing there.
func (w *Workspace) buildGo(ctx context.Context, p *project.Project, r *Result) error {
	tool, err := FindTool("build Go code", "go")
	if err != nil {
		return err
	}
	if err := copyFiles(r.Dir, p, slices.DeleteFunc(slices.Clone(p.Files), isGoInput)); err != nil {
		return err
	}
	env, target := []string{"CGO_ENABLED=0"}, "."
	if w.platform != nil {
		env = append(env, "GOOS=linux", "GOARCH="+w.platform.Arch)
	}
	if p.IsLoneFile {
		target = "./" + p.Files[0].Name
	}

	w.progress.Printf("Building with go for %s", w.platform)
	name, err := w.run(ctx, p.Dir, env, tool, "list", "-buildvcs=false", "-find", "-f={{.Name}}", target)
	if err == nil && name != "main" {
		return fmt.Errorf("%s is the package %s, which is no program; name the folder of a main package that listens on $PORT", p.Dir, name)
	}
	program := "main"
	if w.platform == nil && runtime.GOOS == "windows" {
		program, r.Entry.Handler = "main.exe", "main.exe"
	}
	if err == nil {
		// Without the commit, the paths and the build ID, the same code gives the same bytes.
		_, err = w.run(ctx, p.Dir, env, tool, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", copyOf(r.Dir, program), target)
	}
	if err == nil {
		return nil
	}
	if users := cgoUsers(ctx, p.Dir, tool, target); users != "" {
		return fmt.Errorf(`%s has import "C", and cgo is off because a pod's image has no C library to match; `+
			"use a package in pure Go, or build an image and deploy that with --image", users)
	}
	return errors.New("go could not build the code, and says why above; mend that and try again")
}

// cgoUsers names the packages of a program, other than standard ones, that have files for cgo. With cgo off, the
// compiler leaves those out and reports only what is then undefined.
func cgoUsers(ctx context.Context, dir, tool, target string) string {
	cmd := exec.CommandContext(ctx, tool, "list", "-e", "-buildvcs=false", "-deps", "-f={{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}", target)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=1")
	names, _ := cmd.Output() // If this fails, the caller reports the build's own error.
	return strings.Join(strings.Fields(string(names)), ", ")
}

// isGoInput reports whether only the compiler needs a file. Other files, such as templates, are shipped, since the program
// may open them.
func isGoInput(file tree.File) bool {
	return path.Ext(file.Name) == ".go" || strings.HasPrefix(file.Name, "vendor/") ||
		slices.Contains([]string{"go.mod", "go.sum", "go.work", "go.work.sum", "main", "main.exe"}, file.Name)
}

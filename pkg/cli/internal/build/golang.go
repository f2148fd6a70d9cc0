package build

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// buildGo compiles where the code is, since its module may reach above its folder. That writes nothing there.
func (w *Workspace) buildGo(ctx context.Context, p *project.Project) error {
	tool, err := FindTool("build Go code", "go")
	if err != nil {
		return err
	}
	if err := w.copy(p, slices.DeleteFunc(slices.Clone(p.Files), isGoInput)); err != nil {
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
	if err == nil {
		// Without the commit, the paths and the build ID, the same code gives the same bytes.
		_, err = w.run(ctx, p.Dir, env, tool, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", w.path(w.Program()), target)
	}
	if err != nil {
		return errors.New("go could not build the code, and says why above; mend that and try again")
	}
	return nil
}

// Program returns the name of a compiled function.
func (w *Workspace) Program() string {
	if w.platform == nil && runtime.GOOS == "windows" {
		return "main.exe"
	}
	return "main"
}

// isGoInput tells what only the compiler needs from what the program may open, such as a template.
func isGoInput(file tree.File) bool {
	return path.Ext(file.Name) == ".go" || strings.HasPrefix(file.Name, "vendor/") ||
		slices.Contains([]string{"go.mod", "go.sum", "go.work", "go.work.sum", "main", "main.exe"}, file.Name)
}

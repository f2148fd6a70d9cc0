package build

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"stoke.dev/stoke/pkg/cli/internal/pydeps"
)

// These are written into the copy of the project in which uv works.
const (
	requirementsFile = "stoke-requirements.txt"
	constraintsFile  = "stoke-constraints.txt"
)

// writeList gives uv the files that stand for a list of Poetry's, PDM's or Pipenv's.
func writeList(dir string, list *pydeps.List) error {
	write := func(name string, lines []string) error {
		return os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "\n")+"\n"), 0o600)
	}
	return errors.Join(write(requirementsFile, list.Requirements), write(constraintsFile, list.Constraints()))
}

// indexVariables point uv at a list's own indexes. As flags, their passwords would show in the list of processes.
func indexVariables(list *pydeps.List) (env []string) {
	indexes := list.Indexes
	if last := len(indexes) - 1; last >= 0 && !list.UsesPyPI {
		env, indexes = append(env, "UV_DEFAULT_INDEX="+indexes[last]), indexes[:last]
	}
	if len(indexes) == 0 {
		return env
	}
	// A private index may have a package's name without its locked version. The hashes keep out an impostor elsewhere.
	if list.IsLocked() {
		env = append(env, "UV_INDEX_STRATEGY=unsafe-first-match")
	}
	return append(env, "UV_INDEX="+strings.TrimSpace(os.Getenv("UV_INDEX")+" "+strings.Join(indexes, " ")))
}

// checkInstalled finds what the constraints cannot: a package that the lock file does not have.
func checkInstalled(packages string, list *pydeps.List) error {
	installed, err := fs.Glob(os.DirFS(packages), "*.dist-info")
	for _, folder := range installed {
		name, version, _ := strings.Cut(strings.TrimSuffix(folder, ".dist-info"), "-")
		if err := list.Check(name, version); err != nil {
			return err
		}
	}
	return err
}

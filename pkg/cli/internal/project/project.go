// Package project reads a user's file or folder: which files count, their language and their entry point.
// It writes nothing.
package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/unicode/norm"

	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// Options overrule what would be detected.
type Options struct {
	Language Language
	Handler  string
	// NoInstall takes the dependencies as they are in the folder.
	NoInstall bool
}

// Project is the code of one function.
type Project struct {
	Dir   string
	Files []tree.File
	// IsLoneFile is true if the user named a file, so nothing else of Dir belongs to it.
	IsLoneFile bool
	NoInstall  bool

	Language Language
	// Handler is empty where the runtime's default will do. Its accents are composed, as a pod's file names are.
	Handler string
	// Package is empty if there is no package.json.
	Package Package
}

// Open reads the file or folder at location.
func Open(location string, o Options) (*Project, error) {
	p, err := list(location, o.NoInstall)
	if err != nil {
		return nil, err
	}
	if len(p.Files) == 0 {
		return nil, fmt.Errorf("%s has no files, or only ignored ones; add an index.js, a main.py or a main.go, or name another folder", p.Dir)
	}
	return p, p.detect(o)
}

// Snapshot lists what Open would read, so that a change can be seen.
func Snapshot(location string, o Options) ([]tree.File, error) {
	p, err := list(location, o.NoInstall)
	if err != nil {
		return nil, err
	}
	return p.Files, nil
}

func list(location string, noInstall bool) (*Project, error) {
	resolved, info, err := resolve(location)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		p := &Project{Dir: resolved, NoInstall: noInstall}
		p.Files, err = tree.List(p.Dir, p.newFilter())
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; list it in .stokeignore, or name another folder", err)
		}
		return p, err
	}
	if IsPrivate(info.Name()) {
		return nil, fmt.Errorf("%s is never deployed, since it may hold secrets; name the function's file or folder", location)
	}
	p := &Project{Dir: filepath.Dir(resolved), IsLoneFile: true}
	p.Files, err = tree.List(p.Dir, func(name string, _ bool) (bool, error) { return name == info.Name(), nil })
	return p, err
}

func resolve(location string) (string, fs.FileInfo, error) {
	resolved, err := filepath.Abs(location)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, fmt.Errorf("%s does not exist; name the function's file or folder", location)
	} else if err != nil {
		return "", nil, err
	}
	info, err := os.Stat(resolved)
	return resolved, info, err
}

// IsCompiled reports whether the build depends on the pods' processor.
func (p *Project) IsCompiled() bool {
	return p.Language == Go || !p.NoInstall && p.Has(p.Language.Manifest())
}

// Caveat names dependencies that the user may expect to be installed, and that will not be.
func (p *Project) Caveat() string {
	switch manifest := p.Language.Manifest(); {
	case p.NoInstall || p.Language == Go || p.Language == Exec:
		return ""
	case p.IsLoneFile && p.OnDisk(manifest):
		return fmt.Sprintf("Only %s is taken; name its folder to install from %s", p.Files[0].Name, manifest)
	case p.Language == Python && !p.Has(manifest) && (p.Has("pyproject.toml") || p.Has("Pipfile")):
		return "Nothing is installed without a requirements.txt; export one if the code has dependencies"
	default:
		return ""
	}
}

// Has reports whether a file belongs to the project, however its accents are stored.
func (p *Project) Has(name string) bool {
	name = norm.NFC.String(name)
	return slices.ContainsFunc(p.Files, func(f tree.File) bool { return norm.NFC.String(f.Name) == name })
}

// Path returns where a file of the folder is on this machine.
func (p *Project) Path(name string) string { return filepath.Join(p.Dir, filepath.FromSlash(name)) }

// OnDisk reports whether the folder has a file, even one that does not belong to the project.
func (p *Project) OnDisk(name string) bool {
	_, err := os.Stat(p.Path(name))
	return err == nil
}

package project

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// clutter is left out unless an ignore file brings it back with "!".
const clutter = `
.stokeignore
.gitignore
.DS_Store
Thumbs.db
desktop.ini
.idea/
.vscode/
__pycache__/
.pnp.*
.yarn/cache/
*.env
*~
.#*
.*.sw?
`

// IsPrivate reports whether a file or folder of this base name may hold secrets. No pattern can bring it back.
func IsPrivate(base string) bool {
	base = strings.ToLower(base)
	return slices.Contains([]string{".git", ".hg", ".svn", ".env", ".envrc", ".npmrc", ".yarnrc", ".yarnrc.yml"}, base) || strings.HasPrefix(base, ".env.")
}

func (p *Project) newFilter() tree.Filter {
	patterns := gitignore.New("")
	patterns.AddPatterns([]byte(clutter), "")
	read := func(dir string) error {
		// The later pattern wins, so a .stokeignore can bring back what git ignores.
		for _, name := range []string{".gitignore", ".stokeignore"} {
			text, err := tree.ReadText(p.Path(path.Join(dir, name)))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			patterns.AddPatterns(text, dir)
		}
		return nil
	}
	rootErr := read("")
	installs := p.MayInstall() && (p.OnDisk(PackageJSON) || p.WorkingDir != "")

	return func(name string, isDir bool) (bool, error) {
		switch {
		case rootErr != nil || IsPrivate(path.Base(name)):
			return false, rootErr
		case slices.Contains(strings.Split(name, "/"), "node_modules"):
			// Everyone has git ignore it, and a pattern such as dist/ would break the packages in it.
			return !installs, nil
		case patterns.MatchPath(name, isDir):
			return false, nil
		case !isDir:
			return true, nil
		case p.OnDisk(path.Join(name, "pyvenv.cfg")):
			// A virtual environment, whatever its name, works only where it was made.
			return false, nil
		default:
			return true, read(name)
		}
	}
}

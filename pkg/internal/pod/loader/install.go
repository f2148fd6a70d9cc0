package loader

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The globs take in Python's __*__.py files, which a folder's name would skip, and leave out caches.
//
//go:embed node python/*.py python/stoke_loader/*.py
var sources embed.FS

// Install writes the loaders under dir, replacing any that are there. Every user can read them,
// because the runtime need not run as the same user as the agent.
func Install(dir string) error {
	err := fs.WalkDir(sources, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		path := filepath.Join(dir, name)
		if entry.IsDir() {
			return os.MkdirAll(path, 0o755) //nolint:gosec // See above.
		}
		content, err := sources.ReadFile(name)
		if err != nil {
			return err
		}
		return os.WriteFile(path, content, 0o644) //nolint:gosec // See above.
	})
	if err != nil {
		return fmt.Errorf("installing the loaders: %w", err)
	}
	return nil
}

// Command returns the command line that starts a runtime's loader from the dir given to Install,
// or nil if the runtime has no loader.
func Command(runtime, dir string) []string {
	switch runtime {
	case "node":
		// An ES module beside a package.json with no "type" is a supported form, not a mistake.
		return []string{"node", "--disable-warning=MODULE_TYPELESS_PACKAGE_JSON", filepath.Join(dir, "node", "main.mjs")}
	case "python":
		// Unbuffered output, and no attempt to write bytecode beside read-only code.
		return []string{"python3", "-u", "-B", filepath.Join(dir, "python")}
	case "exec":
		return []string{filepath.Join(dir, execName), ExecCommand}
	default:
		return nil
	}
}

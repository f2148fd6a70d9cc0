package conventions

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

const root = "../.."

// readFiles returns the text of those with the extension, by their paths from the root. It leaves out tests.
func readFiles(t *testing.T, extension string, paths ...string) map[string]string {
	t.Helper()
	repository, files := os.DirFS(root), map[string]string{}
	for _, top := range paths {
		err := fs.WalkDir(repository, top, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "node_modules" || entry.Name() == "testdata":
				return fs.SkipDir
			case path.Ext(name) != extension || strings.HasSuffix(name, "_test.go"):
				return nil
			}
			text, err := fs.ReadFile(repository, name)
			files[name] = string(text)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if len(files) == 0 {
		t.Fatalf("No file of %v ends in %s", paths, extension)
	}
	return files
}

package build

import (
	"bytes"
	"os"

	"stoke.dev/stoke/pkg/cli/internal/project"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// mendSources makes UTF-8 of the UTF-16 that Windows PowerShell writes, which no runtime reads.
func (w *Workspace) mendSources(p *project.Project) error {
	for _, file := range p.Files {
		if file.Link != "" || !p.IsSource(file.Name) {
			continue
		}
		text, err := tree.ReadText(w.copyOf(file))
		if err != nil {
			return err
		}
		if err := os.WriteFile(w.copyOf(file), text, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// mendScript gives a script that was saved on Windows the form that Linux can run.
func mendScript(location string) error {
	text, err := tree.ReadText(location)
	if first, _, _ := bytes.Cut(text, []byte("\n")); err != nil || !bytes.HasPrefix(first, []byte("#!")) {
		return err
	} else if bytes.HasSuffix(first, []byte("\r")) {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	return os.WriteFile(location, text, 0o600)
}

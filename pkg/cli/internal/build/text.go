package build

import (
	"bytes"
	"os"

	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// mendSource makes UTF-8 of the UTF-16 that Windows PowerShell writes, which no runtime reads.
func mendSource(location string) error {
	text, err := tree.ReadText(location)
	if err != nil {
		return err
	}
	return os.WriteFile(location, text, 0o600)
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

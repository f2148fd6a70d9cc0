package manifest

import (
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Every controller holds every Function in memory, so inline code stays far below the API's limit.
const (
	MaxInlineFiles = 100
	maxInlineBytes = 100 << 10

	maxFileNameBytes = 255
)

// Inline collects code that can be embedded in a Function as text, where it can be read and edited in git.
type Inline struct {
	Files map[string]string
	size  int
}

// Add adds a file, or returns the reason why the file keeps the code from being inline. It reads no further than the limit.
func (i *Inline) Add(name string, file io.Reader) error {
	content, err := io.ReadAll(io.LimitReader(file, int64(maxInlineBytes-i.size+1)))
	text := string(content)
	switch {
	case err != nil:
		return err
	case i.size+len(text) > maxInlineBytes || len(i.Files) >= MaxInlineFiles:
		return fmt.Errorf("it is over %d KiB or %d files", maxInlineBytes>>10, MaxInlineFiles)
	case len(name) > maxFileNameBytes || !fs.ValidPath(name) || !isText(name) || strings.ContainsAny(name, "\\\t\r\n"):
		return fmt.Errorf("%s has an unusual name", name)
	case !isText(text):
		return fmt.Errorf("%s is not plain UTF-8 text", name)
	}
	if i.Files == nil {
		i.Files = map[string]string{}
	}
	i.Files[name], i.size = text, i.size+len(text)
	return nil
}

// isText reports whether YAML can hold the text unchanged.
func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) || r == 0xfffe || r == 0xffff
	})
}

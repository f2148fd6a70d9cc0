package unpack

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"
)

// IsArchive knows a zip or a tar.gz by its content, so that its name does not matter.
func IsArchive(content *io.SectionReader) bool { return unpackerOf(content) != nil }

func unpackerOf(content *io.SectionReader) func(*Tree, *io.SectionReader) error {
	switch start := startOf(content); {
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return (*Tree).addZip
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return (*Tree).addTarGz
	default:
		return nil
	}
}

func startOf(content *io.SectionReader) []byte {
	start := make([]byte, 512)
	n, _ := content.ReadAt(start, 0) // What cannot be read is no archive.
	return start[:n]
}

// AddArchive writes the entries of a zip or a tar.gz.
func (t *Tree) AddArchive(content *io.SectionReader) error {
	unpack := unpackerOf(content)
	if unpack == nil {
		kind, _, _ := strings.Cut(http.DetectContentType(startOf(content)), ";")
		return fmt.Errorf("it is neither a zip nor a tar.gz, but %d bytes of %s", content.Size(), kind)
	}
	return unpack(t, content)
}

func (t *Tree) addTarGz(content *io.SectionReader) error {
	plain, err := gzip.NewReader(content)
	if err != nil {
		return corrupt(err)
	}
	return t.AddTar(plain)
}

func corrupt(err error) error { return fmt.Errorf("the archive is corrupt or cut short: %w", err) }

// addEntry leaves out what macOS adds to an archive, and writes the rest under the name that its owner saw.
func (t *Tree) addEntry(name string, mode fs.FileMode, content io.Reader) error {
	name = path.Clean(portable(name))
	if base := path.Base(name); strings.HasPrefix(name+"/", "__MACOSX/") || strings.HasPrefix(base, "._") || base == ".DS_Store" {
		return nil
	}
	return t.Add(name, mode, checked{content})
}

// portable spells a name as code does. A zip's names are in code page 437 unless they are in UTF-8, and
// macOS stores an accent apart from its letter.
func portable(name string) string {
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name) // Every byte has a meaning there.
	}
	return norm.NFC.String(name)
}

// checked tells a fault in the archive from one in writing it.
type checked struct{ io.Reader }

func (c checked) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = corrupt(err)
	}
	return n, err
}

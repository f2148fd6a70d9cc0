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

// IsArchive reports whether content is a zip or a tar.gz, judging by its first bytes and not by its name.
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
	n, _ := content.ReadAt(start, 0) // Content that cannot be read does not count as an archive.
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

// addEntry skips the metadata files that macOS adds to an archive, and writes any other entry under its normalized name.
func (t *Tree) addEntry(name string, mode fs.FileMode, content io.Reader) error {
	name = path.Clean(portable(name))
	if base := path.Base(name); strings.HasPrefix(name+"/", "__MACOSX/") || strings.HasPrefix(base, "._") || base == ".DS_Store" {
		return nil
	}
	return t.Add(name, mode, checked{content})
}

// portable converts a name to composed (NFC) UTF-8, which is how source code spells it. A zip's names are in code page 437
// unless they are in UTF-8, and macOS stores an accent separately from its letter.
func portable(name string) string {
	if !utf8.ValidString(name) {
		name, _ = charmap.CodePage437.NewDecoder().String(name) // Every byte is valid in this code page.
	}
	return norm.NFC.String(name)
}

// checked reports read errors as corruption of the archive, to distinguish them from errors in writing the files.
type checked struct{ io.Reader }

func (c checked) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = corrupt(err)
	}
	return n, err
}

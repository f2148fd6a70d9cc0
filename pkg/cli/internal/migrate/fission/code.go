package fission

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

const (
	// Larger code goes into a ConfigMap, which no controller holds unless it is used.
	maxInlineBytes = 100 << 10
	maxInlineFiles = 100

	maxCodeBytes = corev1.MaxSecretSize - 1<<10
	literalName  = "code"
)

var (
	errTooLarge = errors.New("the code is over the 1 MiB that a ConfigMap holds; put a zip of it on a web server, and set source.archive to that")

	// plainKey is a name that serves for an inline file and for a ConfigMap's key.
	plainKey = regexp.MustCompile(`^\w[\w.-]{0,200}$`)
)

// code is what Fission would store for a package: a zip, or one file of any other kind.
type code struct {
	name  string
	bytes []byte
}

func fromLiteral(text string) (code, error) {
	content, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return code{}, fmt.Errorf("its literal is damaged: %w; export it again", err)
	}
	return code{name: literalName, bytes: content}, nil
}

func (c code) isZip() bool { return bytes.HasPrefix(c.bytes, []byte("PK\x03\x04")) }

func (c code) isGzip() bool { return bytes.HasPrefix(c.bytes, []byte("\x1f\x8b")) }

func (c code) entries() ([]*zip.File, error) {
	archive, err := zip.NewReader(bytes.NewReader(c.bytes), int64(len(c.bytes)))
	if err != nil {
		return nil, err
	}
	return archive.File, nil
}

func (c code) check() error {
	if len(c.bytes) > maxCodeBytes {
		return errTooLarge
	}
	if _, err := c.entries(); c.isZip() && err != nil {
		return fmt.Errorf("its archive is damaged: %w; make it again", err)
	}
	return nil
}

// key names the one file. No image sees that name.
func (c code) key() string {
	switch {
	case plainKey.MatchString(c.name) && c.name != literalName:
		return c.name
	case c.isZip():
		return literalName + ".zip"
	default:
		return literalName
	}
}

// asInline returns the code as text that can be read and edited in git, or nil if that would change it.
func (c code) asInline(keepArchive bool) map[string]string {
	if !c.isZip() {
		if len(c.bytes) > maxInlineBytes || !isText(string(c.bytes)) {
			return nil
		}
		return map[string]string{c.key(): string(c.bytes)}
	}
	entries, err := c.entries()
	if err != nil || keepArchive || len(entries) > maxInlineFiles {
		return nil
	}
	files, size := map[string]string{}, uint64(0)
	for _, entry := range entries {
		if entry.Mode().IsDir() && slices.ContainsFunc(entries, func(e *zip.File) bool { return e != entry && strings.HasPrefix(e.Name, entry.Name) }) {
			continue
		}
		if size += min(entry.UncompressedSize64, maxInlineBytes+1); size > maxInlineBytes || !isPlainFile(entry) {
			return nil
		}
		text, err := readEntry(entry)
		if err != nil || !isText(text) {
			return nil
		}
		files[entry.Name] = text
	}
	// A lone inline file would reach the image bare, and not in a directory.
	if len(files) < 2 {
		return nil
	}
	return files
}

// isPlainFile reports whether an inline file, which has no mode, can stand for the entry.
func isPlainFile(entry *zip.File) bool {
	return entry.Mode().IsRegular() && entry.Mode()&0o111 == 0 && fs.ValidPath(entry.Name) && len(entry.Name) < 256 &&
		isText(entry.Name) && !strings.ContainsAny(entry.Name, "\\\t\r\n")
}

func readEntry(entry *zip.File) (string, error) {
	reader, err := entry.Open()
	if err != nil {
		return "", err
	}
	defer reader.Close()
	content, err := io.ReadAll(reader)
	return string(content), err
}

// isText reports whether YAML carries it unchanged.
func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) || r == 0xfffe || r == 0xffff
	})
}

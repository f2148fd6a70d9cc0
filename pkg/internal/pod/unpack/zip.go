package unpack

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

const (
	// maxIndexBytes limits a zip's index. It is enough for MaxEntries files with names as long as those in node_modules.
	maxIndexBytes = 32 << 20

	// indexMargin allows for the entries at the end of the index, which are read and so counted twice. Add enforces the
	// exact limit.
	indexMargin = 2000
)

var errIndexTooLarge = fmt.Errorf("the list of its files is more than the limit of %d MiB", maxIndexBytes>>20)

func (t *Tree) addZip(content *io.SectionReader) error {
	index := &indexGuard{ReaderAt: content, bytesLeft: maxIndexBytes, entriesLeft: t.entriesLeft + indexMargin}
	archive, err := zip.NewReader(index, content.Size())
	if index.err != nil {
		return index.err
	} else if err != nil {
		return corrupt(err)
	}
	index.done = true

	// The sizes in the index let an oversized zip be refused before anything is written. Add still limits the actual
	// bytes, in case the index is wrong.
	left := uint64(t.bytesLeft)
	for _, entry := range archive.File {
		if entry.UncompressedSize64 > left {
			return errTooLarge
		}
		left -= entry.UncompressedSize64
	}
	for _, entry := range archive.File {
		if err := t.addZipEntry(entry); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) addZipEntry(entry *zip.File) error {
	const encrypted = 0x1
	if entry.Flags&encrypted != 0 {
		return errors.New("the zip has a password")
	}
	// Windows PowerShell writes backslashes.
	name, mode := strings.ReplaceAll(entry.Name, `\`, "/"), entry.Mode()
	if strings.HasSuffix(name, "/") {
		mode |= fs.ModeDir
	}
	reader, err := entry.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("the entry %.200q is compressed by method %d; pack it with Deflate", name, entry.Method)
	} else if err != nil {
		return corrupt(err)
	}
	defer reader.Close()
	return t.addEntry(name, mode, reader)
}

// indexGuard bounds a zip's index, all of which zip.NewReader holds in memory.
type indexGuard struct {
	io.ReaderAt
	bytesLeft, entriesLeft int
	err                    error
	done                   bool
}

func (g *indexGuard) ReadAt(p []byte, offset int64) (int, error) {
	n, err := g.ReaderAt.ReadAt(p, offset)
	if g.done {
		return n, err
	}
	if g.entriesLeft -= bytes.Count(p[:n], []byte("PK\x01\x02")); g.entriesLeft < 0 {
		g.err = errTooManyEntries
	}
	if g.bytesLeft -= n; g.bytesLeft < 0 {
		g.err = errIndexTooLarge
	}
	if g.err != nil {
		return 0, g.err
	}
	return n, err
}

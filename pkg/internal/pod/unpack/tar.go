package unpack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// maxPaddingBytes is how much may follow a tar's last entry.
const maxPaddingBytes = 1 << 20

// AddImage writes what lies below dir in an image's file system, which is an uncompressed tar.
func (t *Tree) AddImage(files io.Reader, dir string) error {
	// An image's names may start at its root.
	prefix := strings.TrimSuffix(path.Join("/", portable(dir)), "/") + "/"
	before := t.entriesLeft
	err := t.addTar(files, func(name string) (string, bool) { return strings.CutPrefix(path.Join("/", portable(name)), prefix) })
	if err == nil && t.entriesLeft == before {
		return fmt.Errorf("it has no files in the directory %q", prefix)
	}
	return err
}

// AddTar writes the entries of an uncompressed tar.
func (t *Tree) AddTar(stream io.Reader) error {
	return t.addTar(stream, func(name string) (string, bool) { return name, true })
}

// addTar writes a tar's entries. place returns the name under which to write an entry, or false to skip it.
func (t *Tree) addTar(stream io.Reader, place func(string) (string, bool)) error {
	for archive := tar.NewReader(stream); t.ctx.Err() == nil; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// Read the padding too, because the enclosing stream's checksum is verified only at its end.
			_, err = io.Copy(io.Discard, io.LimitReader(checked{stream}, maxPaddingBytes))
			return err
		} else if err != nil {
			return corrupt(err)
		}
		name, wanted := place(entry.Name)
		switch {
		case !wanted || entry.Typeflag == tar.TypeXGlobalHeader:
		case entry.Size > t.bytesLeft:
			err = errTooLarge
		case entry.Typeflag == tar.TypeLink:
			original, _ := place(entry.Linkname)
			err = t.addCopy(name, entry.FileInfo().Mode(), original)
		case entry.Typeflag == tar.TypeSymlink:
			err = t.addEntry(name, fs.ModeSymlink, strings.NewReader(entry.Linkname))
		default:
			err = t.addEntry(name, entry.FileInfo().Mode(), archive)
		}
		if err != nil {
			return err
		}
	}
	return t.ctx.Err()
}

// addCopy writes a hard link as a copy of its original. Package managers with a shared store leave such links in
// node_modules.
func (t *Tree) addCopy(name string, mode fs.FileMode, original string) error {
	// tar links a file to itself when it is named twice.
	if path.Clean(name) == path.Clean(original) {
		return nil
	}
	file, err := t.root.Open(portable(original))
	if err != nil {
		return fmt.Errorf("the entry %.200q is a hard link to %.200q, which is not among the files", name, original)
	}
	defer file.Close()
	return t.addEntry(name, mode, file)
}

// Package unpack writes users' files and archives into a directory, within limits, and never outside it.
package unpack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// The limits of one directory.
const (
	MaxBytes   = 512 << 20
	MaxEntries = 200_000
	MaxDepth   = 100
)

const maxLinkBytes = 4096

var (
	errTooLarge       = fmt.Errorf("the files are more than the limit of %d MiB", MaxBytes>>20)
	errTooManyEntries = fmt.Errorf("there are more than the limit of %d files", MaxEntries)
)

// Tree is a directory that is being filled. os.Root keeps any name or link from leading outside it.
type Tree struct {
	// Mode holds execute bits that are added to every file's mode.
	Mode fs.FileMode

	ctx         context.Context
	root        *os.Root
	bytesLeft   int64
	entriesLeft int
	buffer      []byte

	// parent is the directory of the last entry, and open holds the open directories on the path to it. Consecutive
	// entries share all or most of that path, so keeping it open saves walking the whole path for each entry.
	parent *os.Root
	open   []openDir
}

type openDir struct {
	name string
	*os.Root
}

// Into lets fill write to dir, until ctx ends.
func Into(ctx context.Context, dir string, fill func(*Tree) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	t := &Tree{ctx: ctx, root: root, bytesLeft: MaxBytes, entriesLeft: MaxEntries}
	defer t.leaveParent()
	return fill(t)
}

// AddFiles takes content by slash-separated path.
func (t *Tree) AddFiles(files map[string][]byte) error {
	for name, content := range files {
		if err := t.Add(name, 0, bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

// Add writes a directory, a symbolic link whose target is the content, or a file.
func (t *Tree) Add(name string, mode fs.FileMode, content io.Reader) error {
	if t.entriesLeft--; t.entriesLeft < 0 {
		return errTooManyEntries
	}
	if err := t.ctx.Err(); err != nil {
		return err
	}
	switch name = path.Clean(name); {
	case !fs.ValidPath(name):
		return fmt.Errorf("the entry %.200q lies outside the archive's folder", name)
	case strings.Count(name, "/") > MaxDepth:
		return fmt.Errorf("the entry %.200q lies deeper than the limit of %d folders", name, MaxDepth)
	case mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
		return fmt.Errorf("the entry %.200q is not a file, a directory or a link", name)
	}
	if err := t.write(name, mode, content); err != nil {
		return fmt.Errorf("at the entry %.200q: %w", name, err)
	}
	return nil
}

func (t *Tree) write(name string, mode fs.FileMode, content io.Reader) error {
	if mode.IsDir() {
		return t.enter(name)
	}
	if err := t.enter(path.Dir(name)); err != nil {
		return err
	}
	if mode.IsRegular() {
		return t.writeFile(path.Base(name), mode, content)
	}
	target, err := io.ReadAll(io.LimitReader(content, maxLinkBytes))
	if err != nil {
		return err
	}
	// The later of two entries wins.
	_ = t.parent.Remove(path.Base(name))
	return t.parent.Symlink(portable(string(target)), path.Base(name))
}

// enter creates dir if necessary, and sets t.parent to it.
func (t *Tree) enter(dir string) error {
	for len(t.open) > 0 && !strings.HasPrefix(dir+"/", t.open[len(t.open)-1].name+"/") {
		t.open[len(t.open)-1].Close()
		t.open = t.open[:len(t.open)-1]
	}
	if dir == "." {
		t.parent = t.root
		return nil
	}
	if len(t.open) > 0 && t.open[len(t.open)-1].name == dir {
		t.parent = t.open[len(t.open)-1].Root
		return nil
	}
	if err := t.enter(path.Dir(dir)); err != nil {
		return err
	}
	if err := t.parent.Mkdir(path.Base(dir), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	entered, err := t.parent.OpenRoot(path.Base(dir))
	if err != nil {
		// It may be a link that leads out of its own directory, and yet stays within the tree.
		entered, err = t.root.OpenRoot(dir)
	}
	if err == nil {
		t.parent, t.open = entered, append(t.open, openDir{dir, entered})
	}
	return err
}

func (t *Tree) leaveParent() {
	for _, dir := range t.open {
		dir.Close()
	}
	t.parent, t.open = nil, nil
}

func (t *Tree) writeFile(name string, mode fs.FileMode, content io.Reader) error {
	file, err := t.parent.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644|(mode|t.Mode)&0o111)
	if err != nil {
		return err
	}
	if t.buffer == nil {
		t.buffer = make([]byte, 32<<10)
	}
	// Hiding the file's ReadFrom method makes CopyBuffer use t.buffer, instead of allocating a buffer for each file.
	written, err := io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(content, t.bytesLeft+1), t.buffer)
	if t.bytesLeft -= written; t.bytesLeft < 0 {
		err = errTooLarge
	}
	return errors.Join(err, file.Close())
}

// Unwrap moves the files up one level if a single folder holds them all. File managers pack a folder that way, and so do
// Git hosts when they pack a repository.
func (t *Tree) Unwrap() error {
	top, err := fs.ReadDir(t.root.FS(), ".")
	if err != nil || len(top) != 1 || !top[0].IsDir() {
		return err
	}
	t.leaveParent()
	// The folder is renamed first, because one of its entries may have the same name.
	const aside = ".stoke-unwrapping"
	if err := t.root.Rename(top[0].Name(), aside); err != nil {
		return err
	}
	inner, err := fs.ReadDir(t.root.FS(), aside)
	if err != nil {
		return err
	}
	for _, entry := range inner {
		if err := t.root.Rename(path.Join(aside, entry.Name()), entry.Name()); err != nil {
			return err
		}
	}
	return t.root.Remove(aside)
}

// Has reports whether something of this name has been written.
func (t *Tree) Has(name string) bool {
	_, err := t.root.Lstat(name)
	return err == nil
}

// Clear empties the directory, for example of the files that an interrupted attempt has left.
func (t *Tree) Clear() error {
	t.leaveParent()
	top, err := fs.ReadDir(t.root.FS(), ".")
	for _, entry := range top {
		err = errors.Join(err, t.root.RemoveAll(entry.Name()))
	}
	return err
}

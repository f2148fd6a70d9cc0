package pack

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/cli/internal/tree"
)

const elfMagic = "\x7fELF"

// isProgram reports whether a file is executable, from its first bytes. The file's mode is not used, since that depends on
// the machine that it was checked out on.
func isProgram(start []byte) bool {
	return bytes.HasPrefix(start, []byte("#!")) || bytes.HasPrefix(start, []byte(elfMagic))
}

// file is a file of the code, with the root folder that its name is relative to.
type file struct {
	tree.File
	dir string
}

func (f file) open() (*os.File, error) { return os.Open(filepath.Join(f.dir, f.Name)) }

func listFiles(dir string) (files []file, _ error) {
	if dir == "" {
		return nil, nil
	}
	found, err := tree.List(dir, tree.All)
	for _, f := range found {
		files = append(files, file{f, dir})
	}
	return files, err
}

// overlay returns the app's files and the dependencies' files that they do not replace, sorted as if they were in one
// folder.
func overlay(dependencies, app []file) []file {
	all := slices.Concat(app, dependencies)
	slices.SortStableFunc(all, func(a, b file) int {
		return strings.Compare(strings.ReplaceAll(a.Name, "/", "\x00"), strings.ReplaceAll(b.Name, "/", "\x00"))
	})
	return slices.CompactFunc(all, func(a, b file) bool { return a.Name == b.Name })
}

// writeArchive makes a tar.gz, and returns its size.
func writeArchive(location string, files []file) (int64, error) {
	out, err := os.Create(location)
	if err != nil {
		return 0, err
	}
	defer out.Close()
	buffered := bufio.NewWriter(out)
	compressed := gzip.NewWriter(buffered)
	archive := tar.NewWriter(compressed)
	if err := errors.Join(addAll(archive, files), archive.Close(), compressed.Close(), buffered.Flush()); err != nil {
		return 0, err
	}
	return out.Seek(0, io.SeekCurrent)
}

// addAll adds the files to the archive without times or owners, so that the same files always give the same bytes.
func addAll(archive *tar.Writer, files []file) error {
	for _, file := range files {
		if err := add(archive, file); err != nil {
			return err
		}
	}
	return nil
}

func add(archive *tar.Writer, file file) error {
	if file.Link != "" {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: file.Name, Linkname: file.Link, Mode: 0o777})
	}
	opened, err := file.open()
	if err != nil {
		return err
	}
	defer opened.Close()
	content := bufio.NewReader(opened)
	header := &tar.Header{Typeflag: tar.TypeReg, Name: file.Name, Size: file.Size, Mode: 0o644}
	// A file that is too short to peek at is no program, and any other error comes again below.
	if start, _ := content.Peek(len(elfMagic)); isProgram(start) {
		header.Mode = 0o755
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, content)
	return err
}

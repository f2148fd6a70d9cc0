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

	"stoke.dev/stoke/pkg/cli/internal/tree"
)

const elfMagic = "\x7fELF"

// isProgram goes by content, since a file's mode depends on the machine that it was checked out on.
func isProgram(start []byte) bool {
	return bytes.HasPrefix(start, []byte("#!")) || bytes.HasPrefix(start, []byte(elfMagic))
}

// writeArchive makes a tar.gz with no times or owners, and returns its size.
func writeArchive(location, dir string, files []tree.File) (int64, error) {
	out, err := os.Create(location)
	if err != nil {
		return 0, err
	}
	defer out.Close()
	buffered := bufio.NewWriter(out)
	compressed := gzip.NewWriter(buffered)
	archive := tar.NewWriter(compressed)
	for _, file := range files {
		if err := add(archive, dir, file); err != nil {
			return 0, err
		}
	}
	if err := errors.Join(archive.Close(), compressed.Close(), buffered.Flush()); err != nil {
		return 0, err
	}
	return out.Seek(0, io.SeekCurrent)
}

func add(archive *tar.Writer, dir string, file tree.File) error {
	if file.Link != "" {
		return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: file.Name, Linkname: file.Link, Mode: 0o777})
	}
	opened, err := os.Open(filepath.Join(dir, file.Name))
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

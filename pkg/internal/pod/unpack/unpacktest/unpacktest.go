// Package unpacktest makes archives, and describes what they were unpacked to.
package unpacktest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
)

// Entry is a member of an archive.
type Entry struct {
	name, content string
	mode          fs.FileMode
}

// hardLink is a mode that only a tar has.
const hardLink = fs.ModeIrregular

// File is an ordinary file.
func File(name, content string) Entry { return Entry{name, content, 0o644} }

// Executable is a file that may be run.
func Executable(name, content string) Entry { return Entry{name, content, 0o755} }

// Dir is a directory.
func Dir(name string) Entry { return Entry{name, "", fs.ModeDir | 0o755} }

// Symlink is a symbolic link.
func Symlink(name, target string) Entry { return Entry{name, target, fs.ModeSymlink} }

// HardLink is a second name of an earlier entry of a tar.
func HardLink(name, original string) Entry { return Entry{name, original, hardLink} }

// Pipe is a named pipe.
func Pipe(name string) Entry { return Entry{name, "", fs.ModeNamedPipe} }

// Zip stores the entries uncompressed, so that a test can find and change their bytes.
func Zip(entries ...Entry) []byte {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.name}
		header.SetMode(e.mode)
		must(io.WriteString(must(archive.CreateHeader(header)), e.content))
	}
	err := archive.Close()
	return must(buffer.Bytes(), err)
}

// Tar is an image's layer, before compression.
func Tar(entries ...Entry) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	kinds := map[fs.FileMode]byte{0: tar.TypeReg, fs.ModeDir: tar.TypeDir, fs.ModeSymlink: tar.TypeSymlink, fs.ModeNamedPipe: tar.TypeFifo, hardLink: tar.TypeLink}
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: int64(e.mode.Perm()), Typeflag: kinds[e.mode.Type()]}
		if header.Typeflag != tar.TypeReg {
			header.Linkname, e.content = e.content, ""
		}
		header.Size = int64(len(e.content))
		must(io.WriteString(must(archive, archive.WriteHeader(header)), e.content))
	}
	err := archive.Close()
	return must(buffer.Bytes(), err)
}

// TarGz returns a tar.gz whose entries are stored uncompressed, as in Zip.
func TarGz(entries ...Entry) []byte {
	var buffer bytes.Buffer
	compressed := must(gzip.NewWriterLevel(&buffer, gzip.NoCompression))
	_, err := compressed.Write(Tar(entries...))
	err = errors.Join(err, compressed.Close())
	return must(buffer.Bytes(), err)
}

// Contents describes the files and links below dir.
func Contents(dir string) map[string]string {
	found, files := map[string]string{}, os.DirFS(dir)
	return must(found, fs.WalkDir(files, ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil || e.IsDir():
		case e.Type() == fs.ModeSymlink:
			found[name] = "link to " + must(fs.ReadLink(files, name))
		case must(e.Info()).Mode()&0o100 != 0:
			found[name] = "executable " + string(must(fs.ReadFile(files, name)))
		default:
			found[name] = string(must(fs.ReadFile(files, name)))
		}
		return err
	}))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

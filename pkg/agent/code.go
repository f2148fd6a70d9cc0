package agent

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/fetch"
	"stoke.dev/stoke/pkg/internal/pod/unpack"
)

// softMemoryLimit keeps the index of the largest zip, and the garbage beside it, within the container's limit.
const softMemoryLimit = 96 << 20

var archiveSuffixes = []string{".zip", ".tgz", ".tar.gz"}

func (d directories) writeCode(ctx context.Context, request *claim.Request) error {
	switch download := request.Download; {
	case download == nil:
	case download.Stored != "":
		return d.writeStored(ctx, download)
	case download.Store != nil && download.Store.Ticket != "":
		return d.writeThroughCopy(ctx, download, request.Handler)
	default:
		return d.download(ctx, download, request.Handler)
	}
	for name, content := range request.Code {
		file := io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
		if len(request.Code) == 1 && d.isWholeCode(name, file) {
			return d.writeFile(ctx, fmt.Sprintf("%q", name), file, request.Handler)
		}
		return d.writeTree(ctx, func(t *unpack.Tree) error { return t.AddFiles(request.Code) })
	}
	return nil
}

// isWholeCode reports whether a lone file is the code as a whole, such as an archive, rather than the only file in a
// directory of code. A file with an archive's suffix always counts, so that an invalid archive is reported as an error.
func (d directories) isWholeCode(name string, file *io.SectionReader) bool {
	return d.fission != nil && !strings.Contains(name, "/") || unpack.IsArchive(file) ||
		slices.ContainsFunc(archiveSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func (d directories) download(ctx context.Context, download *claim.Download, handler string) error {
	debug.SetMemoryLimit(softMemoryLimit)
	if download.URL == "" {
		return fetch.Image(ctx, download, func(files io.Reader) error {
			return d.writeTree(ctx, func(t *unpack.Tree) error {
				if err := t.Clear(); err != nil {
					return err
				}
				return t.AddImage(files, download.SubPath)
			})
		})
	}
	// The download goes to disk first, because a zip is read from its end and the checksum must be verified before
	// unpacking.
	spool, err := d.newSpool()
	if err != nil {
		return err
	}
	defer spool.Close()
	file, err := fetch.Archive(ctx, download, spool)
	if err != nil {
		return err
	}
	return d.writeFile(ctx, fetch.Name(download), file, handler)
}

// writeFile lays out code that came as one file. Only a Fission image can use the file without unpacking it.
func (d directories) writeFile(ctx context.Context, name string, file *io.SectionReader, handler string) error {
	if d.fission != nil && (d.fission.KeepArchive || !unpack.IsArchive(file)) {
		return unpack.Into(ctx, d.code, func(t *unpack.Tree) error { return t.Add(fissionCodeName(d.fission), 0o111, file) })
	}
	return d.writeTree(ctx, func(t *unpack.Tree) error {
		if err := t.AddArchive(file); err != nil {
			return fmt.Errorf("unpacking %s: %w", name, err)
		}
		// An archive's single top-level folder is normally removed. It stays if the handler's path names it, and always
		// for a Fission image.
		if entry, _, _ := strings.Cut(handler, ":"); d.fission != nil || strings.Contains(entry, "/") && t.Has(entry) {
			return nil
		}
		return t.Unwrap()
	})
}

// writeTree lays out code that is a directory.
func (d directories) writeTree(ctx context.Context, add func(*unpack.Tree) error) error {
	dir, err := d.makeTreeDir()
	if err != nil {
		return err
	}
	return unpack.Into(ctx, dir, func(t *unpack.Tree) error {
		t.Mode = d.stage.mode
		return add(t)
	})
}

// makeTreeDir returns where code that is a directory goes.
func (d directories) makeTreeDir() (string, error) {
	if d.fission == nil {
		return d.code, nil
	}
	dir := filepath.Join(d.code, fissionCodeName(d.fission))
	return dir, os.MkdirAll(dir, 0o755) //nolint:gosec // The runtime may be another user.
}

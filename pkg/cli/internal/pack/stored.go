package pack

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/tree"
	"stoke.dev/stoke/pkg/internal/pod/bundle"
)

// blockBytes is the least room that a file takes on most file systems.
const blockBytes = 4 << 10

// Object is a file that the store must have.
type Object struct {
	Digest, Path string
	Size         int64

	// Content says what it holds, for the user. It is empty for the manifest.
	Content string
}

// forStore packs the dependencies and the app separately, so that a deploy that changes only the app uploads only the app.
// The manifest is the last object, so an interrupted upload leaves no manifest.
func forStore(dependencies, app []file, packedDir, scratch, count string) (*Code, error) {
	code, manifest := &Code{}, bundle.Manifest{Format: bundle.Format}
	var size int64
	for _, part := range []struct {
		content, path string
		files         []file
	}{
		{"dependencies", filepath.Join(cmp.Or(packedDir, scratch), fmt.Sprint("dependencies-", bundle.Format)), dependencies},
		{"app", filepath.Join(scratch, "app"), app},
	} {
		if len(part.files) == 0 {
			continue
		}
		object, err := writeOnce(part.path, func(w io.Writer) error {
			return bundle.WriteLayer(w, func(archive *tar.Writer) error { return addAll(archive, part.files) })
		})
		if err != nil {
			return nil, err
		}
		object.Content, size = part.content, size+object.Size
		code.Objects = append(code.Objects, object)
		manifest.Layers = append(manifest.Layers, bundle.Layer{Digest: object.Digest, DiskBytes: diskBytes(part.files)})
	}
	object, err := writeOnce(filepath.Join(scratch, "manifest"), func(w io.Writer) error { return json.NewEncoder(w).Encode(manifest) })
	code.Objects, code.Source.Stored = append(code.Objects, object), &v1.StoredSource{Digest: object.Digest}
	code.Summary = count + ", " + tree.Size(size) + ", for the store"
	return code, err
}

func diskBytes(files []file) (total int64) {
	for _, f := range files {
		total += (f.Size + blockBytes - 1) / blockBytes * blockBytes
	}
	return total
}

// writeOnce makes a file unless it exists. The file gets its name only when it is whole.
func writeOnce(location string, write func(io.Writer) error) (Object, error) {
	if _, missing := os.Stat(location); missing != nil {
		partial, err := os.CreateTemp(filepath.Dir(location), "partial-")
		if err != nil {
			return Object{}, err
		}
		if err := errors.Join(write(partial), partial.Sync(), partial.Close()); err != nil {
			return Object{}, errors.Join(err, os.Remove(partial.Name()))
		}
		if err := os.Rename(partial.Name(), location); err != nil {
			return Object{}, err
		}
	}
	whole, err := os.Open(location)
	if err != nil {
		return Object{}, err
	}
	defer whole.Close()
	digest, err := bundle.DigestOf(whole)
	size, seekErr := whole.Seek(0, io.SeekCurrent)
	return Object{Digest: digest, Path: location, Size: size}, errors.Join(err, seekErr)
}

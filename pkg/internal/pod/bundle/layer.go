package bundle

import (
	"archive/tar"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"stoke.dev/stoke/pkg/internal/pod/unpack"
)

// windowBytes is the zstd window, which is most of the memory needed to write or read a layer. It is small because an
// agent has little memory.
const windowBytes = 2 << 20

// WriteLayer compresses the entries that add writes.
func WriteLayer(w io.Writer, add func(*tar.Writer) error) error {
	compressed, err := zstd.NewWriter(w, zstd.WithWindowSize(windowBytes), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressed)
	return errors.Join(add(archive), archive.Close(), compressed.Close())
}

// UnpackLayer writes a layer's entries to a tree.
func UnpackLayer(t *unpack.Tree, layer io.Reader) error {
	plain, err := zstd.NewReader(layer, zstd.WithDecoderMaxWindow(windowBytes), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer plain.Close()
	return t.AddTar(plain)
}

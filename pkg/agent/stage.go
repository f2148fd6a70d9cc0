package agent

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/bundle"
	"stoke.dev/stoke/pkg/internal/pod/fetch"
	"stoke.dev/stoke/pkg/internal/pod/unpack"
)

const discardedPrefix = "discarded-"

// stage holds unpacked layers on the code's volume, where the function's container cannot see them. A layer is unpacked
// into a temporary folder, which gets its final name only after the digest has been verified. Moving the layer from there
// into the function's code takes only a few renames.
type stage struct {
	dir string

	// mode holds execute bits that are added to every unpacked file.
	mode fs.FileMode

	manifests sync.Map // of *bundle.Manifest, by digest
}

func (s *stage) folderOf(layer string) string {
	return filepath.Join(s.dir, base64.RawURLEncoding.EncodeToString([]byte(layer)))
}

func (s *stage) manifest(ctx context.Context, store *fetch.Store, digest string, patience time.Duration) (manifest *bundle.Manifest, _ error) {
	if known, ok := s.manifests.Load(digest); ok {
		return known.(*bundle.Manifest), nil
	}
	if err := store.Await(ctx, digest, patience, func(content io.Reader) (err error) {
		manifest, err = bundle.ReadManifest(content)
		return err
	}); err != nil {
		return nil, err
	}
	s.manifests.Store(digest, manifest)
	return manifest, nil
}

// fetch downloads and unpacks a layer, unless it is already staged. The next discardAllBut removes what a failed attempt
// leaves.
func (s *stage) fetch(ctx context.Context, store *fetch.Store, layer string, patience time.Duration) error {
	if _, err := os.Stat(s.folderOf(layer)); err == nil {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	var partial string
	if err := store.Await(ctx, layer, patience, func(content io.Reader) (err error) {
		if partial, err = os.MkdirTemp(s.dir, "partial-"); err != nil {
			return err
		}
		return unpack.Into(ctx, partial, func(t *unpack.Tree) error {
			t.Mode = s.mode
			return bundle.UnpackLayer(t, content)
		})
	}); err != nil {
		return err
	}
	return os.Rename(partial, s.folderOf(layer))
}

// move moves the files of a fetched layer into dir, replacing any that have the same names.
func (s *stage) move(layer, dir string) error { return moveEntries(s.folderOf(layer), dir) }

// moveEntries merges folders that both sides have, and replaces anything else. It follows no link.
func moveEntries(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch existing, missing := os.Lstat(target); {
		case missing != nil:
			err = os.Rename(source, target)
		case existing.IsDir() && entry.IsDir():
			err = moveEntries(source, target)
		default:
			err = errors.Join(os.RemoveAll(target), os.Rename(source, target))
		}
		if err != nil {
			break
		}
	}
	return err
}

// clear removes every layer, and returns once the disk space is free.
func (s *stage) clear() {
	free := s.discardAllBut()
	free()
}

// discardAllBut immediately takes all layers but the given ones out of use, and returns a function that deletes their
// files. Deleting takes about as long as unpacking did, and can run concurrently with any other use of the stage.
func (s *stage) discardAllBut(layers ...string) (free func()) {
	kept := map[string]bool{}
	for _, layer := range layers {
		kept[s.folderOf(layer)] = true
	}
	entries, _ := os.ReadDir(s.dir) // There is no folder before the first fetch.
	var discarded []string
	for _, entry := range entries {
		folder := filepath.Join(s.dir, entry.Name())
		if kept[folder] || strings.HasPrefix(entry.Name(), discardedPrefix) {
			continue
		}
		if aside := filepath.Join(s.dir, discardedPrefix+rand.Text()); os.Rename(folder, aside) == nil {
			discarded = append(discarded, aside)
		}
	}
	return func() {
		for _, folder := range discarded {
			_ = os.RemoveAll(folder) // Anything that remains is deleted with the pod.
		}
	}
}

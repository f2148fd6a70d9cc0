// Package pack turns a folder into a Function's source. The same files always give the same bytes.
package pack

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/cli/internal/tree"
)

// Store is where code is kept.
type Store string

// The stores, from the smallest.
const (
	Inline    Store = "inline"
	ConfigMap Store = "configmap"
	Registry  Store = "registry"
)

// Stores lists them all.
var Stores = []Store{Inline, ConfigMap, Registry}

const (
	maxConfigMapBytes = 1000 << 10
	archiveName       = "code.tar.gz"
)

// Options say where the code goes.
type Options struct {
	Function string
	// Store is by default the smallest that fits.
	Store Store
	// Registry is the repository below which the function gets its own.
	Registry string
	// Scratch is a folder that lasts until the code has been pushed.
	Scratch string
}

// Code is a source, and what must exist for it to work.
type Code struct {
	Source v1.Source
	// At most one of these is set.
	ConfigMap *corev1.ConfigMap
	Image     *Image

	// Summary tells the user how much went where.
	Summary string
}

// Folder packs all that dir holds.
func Folder(dir string, o Options) (*Code, error) {
	files, err := tree.List(dir, tree.All)
	if err != nil {
		return nil, err
	}
	count := fmt.Sprint(len(files), " files")
	if len(files) == 1 {
		count = "1 file"
	}
	if o.Store == "" || o.Store == Inline {
		inline, err := readInline(dir, files)
		if err == nil {
			return &Code{Source: v1.Source{Inline: inline}, Summary: count + ", inline"}, nil
		} else if o.Store == Inline {
			return nil, fmt.Errorf("the code cannot be inline: %w; choose another --store", err)
		}
	}

	archive := filepath.Join(o.Scratch, archiveName)
	size, err := writeArchive(archive, dir, files)
	if err != nil {
		return nil, err
	}
	summary := count + ", " + tree.Size(size)
	switch {
	case o.Store != Registry && size <= maxConfigMapBytes:
		content, err := os.ReadFile(archive)
		code := manifest.CodeConfigMap(o.Function, map[string][]byte{archiveName: content})
		source := v1.Source{ConfigMap: &corev1.LocalObjectReference{Name: code.Name}}
		return &Code{Source: source, ConfigMap: code, Summary: summary + ", in a ConfigMap"}, err
	case o.Store == ConfigMap:
		return nil, fmt.Errorf("the code packs to %s, and a ConfigMap takes %s; use --store registry", tree.Size(size), tree.Size(maxConfigMapBytes))
	case o.Registry == "":
		return nil, fmt.Errorf("the code packs to %s and needs a registry that the cluster can reach; name one with --registry or $STOKE_REGISTRY", tree.Size(size))
	}
	image, err := newImage(archive, o.Registry, o.Function)
	if err != nil {
		return nil, err
	}
	source := v1.Source{Image: &v1.ImageSource{Reference: image.reference.String()}}
	return &Code{Source: source, Image: image, Summary: summary + ", for " + image.reference.Repository.String()}, nil
}

func readInline(dir string, files []tree.File) (map[string]string, error) {
	var inline manifest.Inline
	for _, file := range files {
		if file.Link != "" {
			return nil, errors.New(file.Name + " is a link")
		}
		opened, err := os.Open(filepath.Join(dir, file.Name))
		if err != nil {
			return nil, err
		}
		if err := errors.Join(inline.Add(file.Name, opened), opened.Close()); err != nil {
			return nil, err
		}
		// Inline files have no mode. A lone one is the handler, which needs none.
		if len(files) > 1 && isProgram([]byte(inline.Files[file.Name])) {
			return nil, errors.New(file.Name + " is a program")
		}
	}
	return inline.Files, nil
}

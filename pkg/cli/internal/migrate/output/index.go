package output

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
)

type identity struct{ kind, namespace, name string }

// Index looks up the documents that other documents refer to, and knows each document's namespace before and after the
// import.
type Index struct {
	documents map[identity]*input.Document
	unique    []*input.Document

	// only is the namespace that the input names, if it names just one. Objects that name none are taken to share it.
	only string

	// moveTo, if set, is the namespace of all the output.
	moveTo string
}

// NewIndex keeps the first of the documents that define the same object.
func NewIndex(documents []*input.Document, moveTo string) (*Index, error) {
	named := sets.New[string]()
	for _, d := range documents {
		named.Insert(d.Namespace)
	}
	x := &Index{documents: map[identity]*input.Document{}, moveTo: moveTo}
	if namespaces := sets.List(named.Delete("")); len(namespaces) == 1 {
		x.only = namespaces[0]
	} else if len(namespaces) > 1 && moveTo != "" {
		return nil, fmt.Errorf("the namespaces %s cannot all move to %s; import each by itself, or leave out --namespace", strings.Join(namespaces, ", "), moveTo)
	}
	for _, d := range documents {
		id := identity{d.Kind, x.home(d), d.Name}
		// Fission's ArchiveUploadSpec has no metadata, and serves every namespace.
		if !d.Root.Get("metadata").Exists() {
			id.namespace = ""
		}
		switch first, found := x.documents[id]; {
		case !found:
			x.documents[id], x.unique = d, append(x.unique, d)
		case first.Root.Equal(d.Root):
			if d.Root.Ignore(); filepath.Dir(d.File) != filepath.Dir(first.File) {
				d.Note("printed once, from " + first.Place() + ", which is the same")
			}
		default:
			d.Root.Skip("%s defines it too, differently, and is the one that counts; remove or rename one", first.Place())
		}
	}
	return x, nil
}

// Documents returns the documents without duplicates, in the input's order.
func (x *Index) Documents() []*input.Document { return x.unique }

// Find returns the document of a kind and a name that is in the same namespace as beside, or that has no metadata. It
// returns nil if there is none.
func (x *Index) Find(beside *input.Document, kind, name string) *input.Document {
	return cmp.Or(x.documents[identity{kind, x.home(beside), name}], x.documents[identity{kind, "", name}])
}

// home is the namespace that a document is taken to have lived in.
func (x *Index) home(d *input.Document) string {
	return cmp.Or(d.Namespace, x.only, metav1.NamespaceDefault)
}

// Namespace returns the namespace of the objects made from a document. It is empty if kubectl is to choose.
func (x *Index) Namespace(d *input.Document) string { return cmp.Or(x.moveTo, d.Namespace) }

// LikelyNamespace is like Namespace, but never empty. It is for places where a namespace must be spelled out.
func (x *Index) LikelyNamespace(d *input.Document) string { return cmp.Or(x.moveTo, x.home(d)) }

// MovedFrom returns the namespace that a document has left, if it is known to have left one.
func (x *Index) MovedFrom(d *input.Document) (string, bool) {
	old := cmp.Or(d.Namespace, x.only)
	return old, old != "" && x.moveTo != "" && x.moveTo != old
}

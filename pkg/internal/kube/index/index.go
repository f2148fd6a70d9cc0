// Package index gives typed look-ups in informers' caches, so that no reconciler scans a list.
package index

import (
	"cmp"
	"fmt"
	goruntime "runtime"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// Index finds cached objects by a key.
type Index[T metav1.Object] struct {
	indexer cache.Indexer
	name    string
}

// New adds an index to a cache. Reconcilers that call New from the same line of code share one index. New panics if a
// different line has already used the name, because one of the two callers would get results indexed by the other's keys.
func New[T metav1.Object](indexer cache.Indexer, name string, keys func(T) []string) Index[T] {
	_, file, line, _ := goruntime.Caller(1)
	prefix := name + ", defined at "
	qualified := fmt.Sprint(prefix, file, ":", line)
	for other := range indexer.GetIndexers() {
		if other != qualified && strings.HasPrefix(other, prefix) {
			panic(fmt.Sprintf("the index %s has the name of the index %s", qualified, other))
		}
	}
	// AddIndexers fails only if this same index has already been added.
	_ = indexer.AddIndexers(cache.Indexers{qualified: func(obj any) ([]string, error) { return keys(obj.(T)), nil }})
	return Index[T]{indexer: indexer, name: qualified}
}

// Get returns the objects that have a key, sorted by name. The caller must not modify them.
func (i Index[T]) Get(key string) []T {
	objects := i.Unsorted(key)
	slices.SortFunc(objects, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return objects
}

// Unsorted is Get without the sorting, for a key that thousands of objects may share.
func (i Index[T]) Unsorted(key string) []T {
	found, err := i.indexer.ByIndex(i.name, key)
	runtime.Must(err) // It fails only for an index that was never added.
	objects := make([]T, len(found))
	for n, obj := range found {
		objects[n] = obj.(T)
	}
	return objects
}

// Keys returns every key that has an object.
func (i Index[T]) Keys() []string { return i.indexer.ListIndexFuncValues(i.name) }

// Key qualifies a name or UID with a namespace. Users can write any label or owner reference, so a name or UID that is read
// from one must never match an object in another namespace.
func Key[S ~string](namespace string, name S) string { return namespace + "/" + string(name) }

// KeyOf returns an object's work queue key.
func KeyOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Owned finds objects by their controller.
type Owned[T metav1.Object] struct{ index Index[T] }

// ByOwner indexes a cache by its objects' controllers.
func ByOwner[T metav1.Object](indexer cache.Indexer) Owned[T] {
	return Owned[T]{New(indexer, "owner", func(obj T) []string {
		if owner := metav1.GetControllerOfNoCopy(obj); owner != nil {
			return []string{Key(obj.GetNamespace(), owner.UID)}
		}
		return nil
	})}
}

// Of returns the objects that owner controls.
func (o Owned[T]) Of(owner metav1.Object) []T {
	return o.index.Get(Key(owner.GetNamespace(), owner.GetUID()))
}

// In returns a lister of all the cached objects in one namespace, whatever their owner.
func (o Owned[T]) In(namespace string) Lister[T] { return Lister[T]{o.index.indexer, namespace} }

// Lister gets cached objects by name, as a generated lister does.
type Lister[T metav1.Object] struct {
	store     cache.Store
	namespace string
}

// Get returns an object, which must not be changed, or a NotFound error.
func (l Lister[T]) Get(name string) (none T, _ error) {
	obj, exists, err := l.store.GetByKey(Key(l.namespace, name))
	if err != nil || !exists {
		return none, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return obj.(T), nil
}

// Handler calls handle for each object that an event involves. For an update that includes the old object, because it may
// have had different keys. For a tombstone it is the last known state of the object.
func Handler[T metav1.Object](handle func(T)) cache.ResourceEventHandler {
	each := func(obj any) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if object, ok := obj.(T); ok {
			handle(object)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    each,
		UpdateFunc: func(before, after any) { each(before); each(after) },
		DeleteFunc: each,
	}
}

// HandleChanges is like Handler, but ignores an update unless it changes the object's summary or UID. It is for kinds whose
// updates mostly do not matter to the caller.
func HandleChanges[T metav1.Object, S comparable](summary func(T) S, handle func(T)) cache.ResourceEventHandler {
	all := Handler(handle)
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { all.OnAdd(obj, false) },
		UpdateFunc: func(before, after any) {
			if before.(T).GetUID() != after.(T).GetUID() || summary(before.(T)) != summary(after.(T)) {
				all.OnUpdate(before, after)
			}
		},
		DeleteFunc: all.OnDelete,
	}
}

// Watch adds a handler to an informer. It panics if that fails, which happens only if the informer has been stopped.
func Watch(informer cache.SharedInformer, handler cache.ResourceEventHandler) cache.ResourceEventHandlerRegistration {
	registration, err := informer.AddEventHandler(handler)
	runtime.Must(err)
	return registration
}

// Package references holds the content of the Secrets and ConfigMaps that Functions refer to, and of no
// others. It watches only metadata, and only in namespaces where something is referred to.
package references

import (
	"context"
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/internal/kube/index"
)

// Kind is Secret or ConfigMap.
type Kind string

// The kinds that can be referred to.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
)

var resources = map[Kind]string{Secret: "secrets", ConfigMap: "configmaps"}

// Content is an object's keys. It is nil if the object does not exist, and must not be changed.
type Content map[string][]byte

// scope is what one informer watches.
type scope struct {
	kind      Kind
	namespace string
}

type ref struct {
	scope
	name string
}

// Cache is shared by all the reconcilers of a process.
type Cache struct {
	ctx      context.Context // The informers that start later live as long as the process.
	kube     kubernetes.Interface
	metadata metadata.Interface

	mu      sync.Mutex
	watches map[scope]*watch
}

type watch struct {
	stop    context.CancelFunc
	entries map[string]*entry
}

type entry struct {
	readers sets.Set[reader]

	// changes counts invalidations. A fetch is not cached if the count changed while it was in flight, since it may be
	// stale.
	changes int
	fetched *fetched
}

func (e *entry) invalidate() {
	e.changes++
	e.fetched = nil
	for who := range e.readers {
		who.tracker.enqueue(who.key)
	}
}

type fetched struct {
	content         Content
	resourceVersion string
}

// NewCache returns an empty Cache, whose watches end with ctx.
func NewCache(ctx context.Context, kube kubernetes.Interface, metadata metadata.Interface) *Cache {
	return &Cache{ctx: ctx, kube: kube, metadata: metadata, watches: map[scope]*watch{}}
}

// read returns an object's content, and registers who as one of its readers. It asks the API server only the first time,
// and after a change.
func (c *Cache) read(ctx context.Context, r ref, who reader) (Content, error) {
	c.mu.Lock()
	e := c.entry(r)
	e.readers.Insert(who)
	known, changes := e.fetched, e.changes
	c.mu.Unlock()
	if known != nil {
		return known.content, nil
	}

	known, err := c.fetch(ctx, r)
	if apierrors.IsNotFound(err) {
		known = &fetched{}
	} else if err != nil {
		return nil, fmt.Errorf("reading %s %q: %w", r.kind, r.name, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.changes == changes {
		e.fetched = known
	}
	return known.content, nil
}

func (c *Cache) fetch(ctx context.Context, r ref) (*fetched, error) {
	content := Content{}
	if r.kind == Secret {
		secret, err := c.kube.CoreV1().Secrets(r.namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		maps.Copy(content, secret.Data)
		return &fetched{content, secret.ResourceVersion}, nil
	}
	cm, err := c.kube.CoreV1().ConfigMaps(r.namespace).Get(ctx, r.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	maps.Copy(content, cm.BinaryData)
	for key, text := range cm.Data {
		content[key] = []byte(text)
	}
	return &fetched{content, cm.ResourceVersion}, nil
}

func (c *Cache) entry(r ref) *entry {
	if c.watches[r.scope] == nil {
		c.watches[r.scope] = c.startWatch(r.scope)
	}
	entries := c.watches[r.scope].entries
	if entries[r.name] == nil {
		entries[r.name] = &entry{readers: sets.New[reader]()}
	}
	return entries[r.name]
}

// release unregisters a reader. It drops an object's content when no reader is left, and stops the namespace's watch when
// no object is left.
func (c *Cache) release(r ref, who reader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[r.scope]
	// A key may have been forgotten in the middle of a pass.
	if w == nil || w.entries[r.name] == nil {
		return
	}
	if w.entries[r.name].readers.Delete(who).Len() == 0 {
		delete(w.entries, r.name)
	}
	if len(w.entries) == 0 {
		w.stop()
		delete(c.watches, r.scope)
	}
}

func (c *Cache) startWatch(s scope) *watch {
	ctx, stop := context.WithCancel(c.ctx)
	w := &watch{stop: stop, entries: map[string]*entry{}}

	resource := corev1.SchemeGroupVersion.WithResource(resources[s.kind])
	informer := metadatainformer.NewFilteredMetadataInformer(c.metadata, resource, s.namespace, 0, nil, nil).Informer()
	runtime.Must(informer.SetTransform(keepIdentity))
	// check invalidates an entry unless its content has the resourceVersion that the informer has seen.
	check := func(name string) {
		e := w.entries[name]
		if e == nil {
			return
		}
		var resourceVersion string
		if obj, exists, _ := informer.GetStore().GetByKey(index.Key(s.namespace, name)); exists {
			resourceVersion = obj.(metav1.Object).GetResourceVersion()
		}
		if e.fetched != nil && e.fetched.resourceVersion == resourceVersion {
			return
		}
		e.invalidate()
	}
	// Without permission to watch, changes would go unnoticed. Invalidating every entry makes the readers fetch again, so
	// that they see the error and can report it.
	runtime.Must(informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		cache.DefaultWatchErrorHandler(ctx, r, err)
		if apierrors.IsForbidden(err) {
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, e := range w.entries {
				e.invalidate()
			}
		}
	}))
	index.Watch(informer, index.Handler(func(obj metav1.Object) {
		c.mu.Lock()
		defer c.mu.Unlock()
		check(obj.GetName())
	}))
	go informer.RunWithContext(ctx)
	go func() {
		// An object that was deleted between its fetch and the informer's first list gets no event.
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			c.mu.Lock()
			defer c.mu.Unlock()
			for name := range w.entries {
				check(name)
			}
		}
	}()
	return w
}

// keepIdentity drops all metadata but the namespace, name and resourceVersion. kubectl's last-applied annotation would
// otherwise put a copy of every object's content in the cache.
func keepIdentity(obj any) (any, error) {
	if m, ok := obj.(*metav1.PartialObjectMetadata); ok {
		m.ObjectMeta = metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
	}
	return obj, nil
}

type contextKey struct{}

// WithCache hands the cache to the reconcilers' constructors.
func WithCache(ctx context.Context, c *Cache) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// FromContext returns what WithCache stored.
func FromContext(ctx context.Context) *Cache { return ctx.Value(contextKey{}).(*Cache) }

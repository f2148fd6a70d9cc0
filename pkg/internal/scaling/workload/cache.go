// Package workload finds and scales PodScalables: a Function's Deployment, or a user's own workload.
package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/apis/duck"

	duckv1 "stoke.dev/stoke/pkg/apis/duck/v1"
	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

// Workload is a PodScalable with the resource at which it is served.
type Workload struct {
	*duckv1.PodScalable
	Resource schema.GroupVersionResource
}

// Replicas returns the number of pods that the workload asks for.
func (w *Workload) Replicas() int32 { return ptr.Deref(w.Spec.Replicas, 1) }

// Selector returns the workload's selector in the only form that a Service can have, or nil.
func (w *Workload) Selector() map[string]string {
	var selector metav1.LabelSelector
	if err := json.Unmarshal(w.Spec.Selector.Raw, &selector); err != nil {
		return nil
	}
	labels, err := metav1.LabelSelectorAsMap(&selector)
	if err != nil {
		return nil
	}
	return labels
}

// Cache is one reconciler's view of the duck informers, which start when a kind is first asked for.
type Cache struct {
	// The informers run until ctx ends.
	ctx       context.Context
	discovery discovery.ServerResourcesInterface
	informers duck.InformerFactory
	services  Services
	enqueue   func(types.NamespacedName)

	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]*kind
}

type kind struct {
	resource schema.GroupVersionResource
	store    cache.Store
	asleep   index.Index[*duckv1.PodScalable]
}

// NewCache returns a Cache that enqueues the ServerlessServices of each workload that changes.
func NewCache(ctx context.Context, discovery discovery.ServerResourcesInterface, informers duck.InformerFactory, services Services, enqueue func(types.NamespacedName)) *Cache {
	return &Cache{ctx: ctx, discovery: discovery, informers: informers, services: services, enqueue: enqueue, kinds: map[schema.GroupVersionKind]*kind{}}
}

// Get returns a *problem.Error if there is no such workload, or it cannot be scaled.
func (c *Cache) Get(namespace string, ref *v1.ScaleTargetRef) (*Workload, error) {
	k, err := c.kind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	if err != nil {
		return nil, err
	}
	obj, exists, err := k.store.GetByKey(index.Key(namespace, ref.Name))
	if err != nil || !exists {
		return nil, &problem.Error{Reason: v1.ReasonTargetMissing, Message: fmt.Sprintf("%s %q does not exist", ref.Kind, ref.Name)}
	}
	return &Workload{PodScalable: obj.(*duckv1.PodScalable), Resource: k.resource}, nil
}

// Watch starts to watch a kind before any ServerlessService names it.
func (c *Cache) Watch(gvk schema.GroupVersionKind) error {
	_, err := c.kind(gvk)
	return err
}

func (c *Cache) kind(gvk schema.GroupVersionKind) (*kind, error) {
	c.mu.Lock()
	known := c.kinds[gvk]
	c.mu.Unlock()
	if known != nil {
		return known, nil
	}

	resource, err := c.discover(gvk)
	if err != nil {
		return nil, err
	}
	informer, _, err := c.informers.Get(c.ctx, resource)
	if apierrors.IsForbidden(err) {
		return nil, notScalable("Stoke may not read %s; grant that with a ClusterRole like stoke-controller-podscalable", resource.GroupResource())
	} else if err != nil {
		return nil, fmt.Errorf("watching %s: %w", resource.GroupResource(), err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kinds[gvk] == nil {
		c.kinds[gvk] = &kind{resource: resource, store: informer.GetStore(), asleep: index.New(informer.GetIndexer(), stoke.ScaledByLabelKey, scaledBy)}
		index.Watch(informer, index.Handler(func(w *duckv1.PodScalable) {
			for _, sks := range c.services.targeting(w.Namespace, gvk.GroupKind(), w.Name) {
				c.enqueue(index.KeyOf(sks))
			}
			if name := w.Labels[stoke.ScaledByLabelKey]; name != "" {
				c.enqueue(types.NamespacedName{Namespace: w.Namespace, Name: name})
			}
		}))
	}
	return c.kinds[gvk], nil
}

func scaledBy(w *duckv1.PodScalable) []string {
	if name := w.Labels[stoke.ScaledByLabelKey]; name != "" {
		return []string{index.Key(w.Namespace, name)}
	}
	return nil
}

// discover finds the resource of a kind, and checks that it can be scaled. It must be called before an informer is started.
// Otherwise a reference to a Secret would make the controller watch every Secret.
func (c *Cache) discover(gvk schema.GroupVersionKind) (schema.GroupVersionResource, error) {
	var none schema.GroupVersionResource
	list, err := c.discovery.ServerResourcesForGroupVersion(gvk.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		list = &metav1.APIResourceList{}
	} else if err != nil {
		return none, fmt.Errorf("discovering %s: %w", gvk.GroupVersion(), err)
	}
	for _, resource := range list.APIResources {
		if resource.Kind != gvk.Kind || strings.Contains(resource.Name, "/") {
			continue
		}
		if !resource.Namespaced || !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/scale" }) {
			return none, notScalable("a %s cannot be scaled: it has no /scale subresource", gvk.Kind)
		}
		return gvk.GroupVersion().WithResource(resource.Name), nil
	}
	return none, notScalable("this cluster has no kind %q in %q", gvk.Kind, gvk.GroupVersion())
}

func notScalable(format string, args ...any) error {
	return &problem.Error{Reason: v1.ReasonTargetNotScalable, Message: fmt.Sprintf(format, args...), Unwatched: true}
}

// PutToSleepBy returns the workloads whose label says that the given ServerlessService scaled them to zero. It finds only
// workloads of the kinds that are being watched.
func (c *Cache) PutToSleepBy(service types.NamespacedName) (workloads []*Workload) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.kinds {
		for _, w := range k.asleep.Get(index.Key(service.Namespace, service.Name)) {
			workloads = append(workloads, &Workload{PodScalable: w, Resource: k.resource})
		}
	}
	return workloads
}

// EnqueueSleepers enqueues each ServerlessService that is named by a workload's stoke.ScaledByLabelKey label, even if the
// service no longer exists.
func (c *Cache) EnqueueSleepers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.kinds {
		for _, key := range k.asleep.Keys() {
			namespace, name, _ := strings.Cut(key, "/")
			c.enqueue(types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
}

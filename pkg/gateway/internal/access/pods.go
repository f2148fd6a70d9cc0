package access

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

const (
	// The number of single-address watches is limited, because each costs the API server a little whenever any pod
	// changes.
	maxAddressWatches = 500
	addressWatchTTL   = 10 * time.Minute
)

// pod holds the few fields of a Pod that a gateway caches.
type pod struct {
	metav1.ObjectMeta

	addresses []string
}

// mayBeClaimed reports whether the pod is labelled as warm. Its labels may then be out of date, because a claimed pod
// starts to run its function a moment before it gets that function's labels.
func (p *pod) mayBeClaimed() bool { return labels.Role(p) == labels.RoleWarm }

func trimPod(from *corev1.Pod) *pod {
	p := &pod{ObjectMeta: metav1.ObjectMeta{Namespace: from.Namespace, Name: from.Name, CreationTimestamp: from.CreationTimestamp}}
	// Neither kind of pod owns its address: a finished pod's status keeps its old address, and a host-network pod uses its
	// node's.
	if from.Spec.HostNetwork || podstatus.HasEnded(from) {
		return p
	}
	p.Labels = from.Labels
	for _, address := range from.Status.PodIPs {
		p.addresses = append(p.addresses, address.IP)
	}
	return p
}

// podWatch follows the pods that a field selector picks.
type podWatch struct {
	byAddress index.Index[*pod]
	hasSynced cache.InformerSynced
	stop      context.CancelFunc

	// expiry ends the watch of an address from which no more calls come.
	expiry *time.Timer
}

func watchPods(ctx context.Context, client kubernetes.Interface, selector fields.Selector) *podWatch {
	pods := client.CoreV1().Pods(metav1.NamespaceAll)
	indexer, informer := newInformer(client, &corev1.Pod{}, trimPod, cache.ResourceEventHandlerFuncs{}, &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = selector.String()
			return pods.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector.String()
			return pods.Watch(ctx, options)
		},
	})
	w := &podWatch{byAddress: index.New(indexer, "address", func(p *pod) []string { return p.addresses }), hasSynced: informer.HasSynced}
	ctx, w.stop = context.WithCancel(ctx)
	go informer.RunWithContext(ctx)
	return w
}

// find returns the newest pod with the address. Any older pod has lost the address, although its status still shows it.
func (w *podWatch) find(address netip.Addr) *pod {
	found := w.byAddress.Unsorted(address.String())
	if len(found) == 0 {
		return nil
	}
	return slices.MaxFunc(found, index.ByAge)
}

// directory finds the pod at an address. After setWatchingAll(true) it watches all pods. Otherwise it starts a separate
// watch for each address that it is asked about.
type directory struct {
	// ctx ends the watches.
	ctx    context.Context
	client kubernetes.Interface

	mu        sync.Mutex
	all       *podWatch
	addresses *lru.Cache
}

func newDirectory(ctx context.Context, client kubernetes.Interface) *directory {
	return &directory{ctx: ctx, client: client, addresses: lru.NewWithEvictionFunc(maxAddressWatches, func(_ lru.Key, value any) {
		w := value.(*podWatch)
		w.expiry.Stop()
		w.stop()
	})}
}

func (d *directory) setWatchingAll(wanted bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if wanted && d.all == nil {
		d.all = watchPods(d.ctx, d.client, fields.Everything())
	} else if !wanted && d.all != nil {
		d.all.stop()
		d.all = nil
	}
}

// watchOfAll returns the watch of all pods, or nil if that watch is not running or has not synced.
func (d *directory) watchOfAll() *podWatch {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.all == nil || !d.all.hasSynced() {
		return nil
	}
	return d.all
}

// watchOf returns a watch that covers an address. It may not have synced yet.
func (d *directory) watchOf(address netip.Addr) *podWatch {
	if all := d.watchOfAll(); all != nil {
		return all
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if found, ok := d.addresses.Get(address); ok {
		w := found.(*podWatch)
		w.expiry.Reset(addressWatchTTL)
		return w
	}
	w := watchPods(d.ctx, d.client, fields.OneTermEqualSelector("status.podIP", address.String()))
	w.expiry = time.AfterFunc(addressWatchTTL, func() { d.addresses.Remove(address) })
	d.addresses.Add(address, w)
	return w
}

// newInformer returns an informer that caches only what trim makes of each object.
func newInformer[From runtime.Object, To metav1.Object](
	client kubernetes.Interface, kind From, trim func(From) To, handler cache.ResourceEventHandler, source *cache.ListWatch,
) (cache.Indexer, cache.Controller) {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.ToListWatcherWithWatchListSemantics(source, client),
		ObjectType:    kind,
		Handler:       handler,
		Indexers:      cache.Indexers{},
		Transform: func(obj any) (any, error) {
			if whole, ok := obj.(From); ok {
				return trim(whole), nil
			}
			return obj, nil
		},
	})
	return store.(cache.Indexer), informer
}

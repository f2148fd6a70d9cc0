// Package access tells which pod a call comes from, and whether NetworkPolicies would let that pod call a
// function directly. The network plugin cannot decide this, since it sees every call come from a gateway.
package access

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/system"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
)

// patience is how long a caller waits to be identified. A new pod can call a second or two before the kubelet
// has published its address.
const patience = 5 * time.Second

// Why a caller is not let through.
var (
	ErrRefused     = errors.New("no NetworkPolicy admits the caller")
	ErrNotAPod     = errors.New("no pod has the caller's address")
	ErrUnavailable = errors.New("the caller or the callee is not known yet")
)

// Options are what a Guard works with.
type Options struct {
	Client     kubernetes.Interface
	Namespaces corev1listers.NamespaceLister

	// HasServices reports whether a namespace has any service to call. Call Refresh whenever its answer changes.
	HasServices func(namespace string) bool
}

// Guard judges calls by name.
type Guard struct {
	Options

	// Informer follows the NetworkPolicies. It must have synced before the first call is judged.
	Informer cache.Controller

	policies   index.Index[*policy]
	pods       *directory
	refreshing sync.Mutex
}

// NewGuard returns a Guard whose watches of pods last until ctx ends.
func NewGuard(ctx context.Context, options Options) *Guard {
	g := &Guard{Options: options, pods: newDirectory(ctx, options.Client)}
	policies := options.Client.NetworkingV1().NetworkPolicies(metav1.NamespaceAll)
	indexer, informer := newInformer(options.Client, &networkingv1.NetworkPolicy{}, parsePolicy, index.Handler(func(*policy) { g.Refresh() }), &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return policies.List(ctx, options)
		},
		WatchFuncWithContext: policies.Watch,
	})
	g.policies = index.New(indexer, "isolated namespace", func(p *policy) []string {
		if !p.limitsIngress {
			return nil
		}
		return []string{p.Namespace}
	})
	g.Informer = informer
	return g
}

// Refresh starts or stops the watch of all pods, which runs only while some namespace has both a service and an ingress
// policy. Calls to such a service then never wait for the API server, and other clusters avoid the cost of the watch.
func (g *Guard) Refresh() {
	g.refreshing.Lock()
	defer g.refreshing.Unlock()
	g.pods.setWatchingAll(slices.ContainsFunc(g.policies.Keys(), g.HasServices))
}

// Callee is the service that is called.
type Callee struct {
	Namespace string

	// Pods are the addresses of the service's pods. Profile describes any pod that is not known or has yet to start, and
	// is nil until a controller has published it.
	Pods    []netip.AddrPort
	Profile *v1.PodProfile
}

// Admit returns nil if the pod at an address could connect to each of the callee's pods.
func (g *Guard) Admit(ctx context.Context, from netip.Addr, to *Callee) error {
	policies := g.policies.Unsorted(to.Namespace)
	if len(policies) == 0 {
		return nil
	}
	profiles := g.profilesOf(to)
	admitsToAll := func(c *caller) bool {
		return profiles != nil && !slices.ContainsFunc(profiles, func(profile v1.PodProfile) bool { return !admits(policies, c, &profile) })
	}
	if admitsToAll(&caller{address: from}) {
		return nil
	}
	return g.identify(ctx, from, func(p *pod) (isFinal bool, _ error) {
		namespace, err := g.Namespaces.Get(p.Namespace)
		switch {
		case err != nil:
			return false, ErrUnavailable
		case p.Namespace == system.Namespace() || admitsToAll(&caller{address: from, pod: p, namespaceLabels: namespace.Labels}):
			return true, nil
		case profiles == nil:
			return true, ErrUnavailable
		default:
			return !p.mayBeClaimed(), ErrRefused
		}
	})
}

// profilesOf returns the labels and port of each of the callee's pods. It returns nil if they are unknown for any pod,
// since it is then impossible to tell which policies select that pod.
func (g *Guard) profilesOf(to *Callee) []v1.PodProfile {
	all, declared := g.pods.watchOfAll(), ptr.Deref(to.Profile, v1.PodProfile{})
	if all == nil || len(to.Pods) == 0 {
		if to.Profile == nil {
			return nil
		}
		return []v1.PodProfile{declared}
	}
	profiles := make([]v1.PodProfile, len(to.Pods))
	for i, address := range to.Pods {
		profiles[i] = declared
		profiles[i].Port = int32(address.Port())
		if p := all.find(address.Addr()); p != nil && p.Namespace == to.Namespace && !p.mayBeClaimed() {
			profiles[i].Labels = p.Labels
		} else if to.Profile == nil {
			return nil
		}
	}
	return profiles
}

// NamespaceOf returns the namespace of the pod at an address.
func (g *Guard) NamespaceOf(ctx context.Context, from netip.Addr) (namespace string, err error) {
	err = g.identify(ctx, from, func(p *pod) (bool, error) {
		namespace = p.Namespace
		return true, nil
	})
	return namespace, err
}

// identify returns judge's verdict on the pod at an address. It waits until there is such a pod and the verdict
// is final, or until its patience ends.
func (g *Guard) identify(ctx context.Context, from netip.Addr, judge func(*pod) (isFinal bool, _ error)) error {
	const minPause, maxPause = 2 * time.Millisecond, 100 * time.Millisecond
	for start := time.Now(); ; {
		isFinal, err := false, ErrNotAPod
		w := g.pods.watchOf(from)
		if p := w.find(from); p != nil {
			isFinal, err = judge(p)
		} else if !w.hasSynced() {
			err = ErrUnavailable
		}
		waited := time.Since(start)
		if isFinal || waited >= patience {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(minPause+waited/4, maxPause)):
		}
	}
}

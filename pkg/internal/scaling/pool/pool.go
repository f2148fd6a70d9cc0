// Package pool gives warm pods to functions. Pool knows which pods are empty and lends them out, and a
// Set is the pods of one function. Neither waits for the API server on the way to a claim.
package pool

import (
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"stoke.dev/stoke/pkg/internal/kube/index"
)

// Options are what a Pool works with.
type Options struct {
	Client kubernetes.Interface
	Pods   cache.Indexer
	Clock  clock.Clock
	Dial   Dialer
	Logger *zap.SugaredLogger

	// Check must lead to a call of Reconcile with the pod's key, after the delay.
	Check func(pod types.NamespacedName, delay time.Duration)

	// OnClaim is told a Function's key when one of its pods has loaded or failed to.
	OnClaim func(function types.NamespacedName)
}

// Pool tracks every Environment's warm pods. Each replica has one, and agents settle races between them.
type Pool struct {
	Options
	lister corev1listers.PodLister
	owned  index.Owned[*corev1.Pod]

	mu      sync.Mutex
	pods    map[types.NamespacedName]*warmPod
	shelves map[string]*shelf
	sets    map[types.NamespacedName]*Set

	// candidates are by shelf, and then by the Function's UID.
	candidates map[string]map[types.UID]*candidate
}

// warmPod is a pod whose labels do not say yet how its claim ended.
type warmPod struct {
	pod   *corev1.Pod
	agent Agent
	lent  bool

	// prefetches says that its agent has been told of code to prefetch.
	prefetches bool

	// silentSince is when its agent stopped answering. Only the check of this pod uses it.
	silentSince time.Time

	// returnedAt is when a claim last gave it back. If it is still empty, that claim failed.
	returnedAt time.Time
}

// New returns a Pool that knows of no pod until Reconcile has seen it.
func New(options Options) *Pool {
	return &Pool{
		Options:    options,
		lister:     corev1listers.NewPodLister(options.Pods),
		owned:      index.ByOwner[*corev1.Pod](options.Pods),
		pods:       map[types.NamespacedName]*warmPod{},
		shelves:    map[string]*shelf{},
		sets:       map[types.NamespacedName]*Set{},
		candidates: map[string]map[types.UID]*candidate{},
	}
}

func (p *Pool) track(pod *corev1.Pod) *warmPod {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := index.KeyOf(pod)
	if w := p.pods[key]; w == nil || w.pod.UID != pod.UID {
		p.forgetLocked(key)
		p.pods[key] = &warmPod{pod: pod, agent: p.Dial(pod)}
	}
	return p.pods[key]
}

func (p *Pool) forget(key types.NamespacedName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetLocked(key)
}

func (p *Pool) forgetLocked(key types.NamespacedName) {
	if w := p.pods[key]; w != nil {
		p.withdrawLocked(w)
		w.agent.Close()
		delete(p.pods, key)
	}
}

// current returns the cache's latest copy of a pod, or nil if it is gone or going.
func (p *Pool) current(pod *corev1.Pod) *corev1.Pod {
	latest, err := p.lister.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || latest.UID != pod.UID || latest.DeletionTimestamp != nil {
		return nil
	}
	return latest
}

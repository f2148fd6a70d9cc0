// Package pool gives warm pods to functions. Pool knows which pods are empty and lends them out, and a
// Set is the pods of one function. Neither waits for the API server on the way to a claim.
package pool

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"

	"stoke.dev/stoke/pkg/internal/claim"
	"stoke.dev/stoke/pkg/internal/identity"
	"stoke.dev/stoke/pkg/internal/index"
	"stoke.dev/stoke/pkg/internal/marks"
	"stoke.dev/stoke/pkg/internal/podstatus"
)

const (
	// checkInterval finds a claim that another replica left unfinished, and keeps the connection warm.
	checkInterval = 30 * time.Second

	// loadingInterval is how soon a pod whose load is slow leaves the pool, so that it can be replaced.
	loadingInterval = 250 * time.Millisecond

	unreachableInterval = time.Second
)

// Agent is the agent of one pod.
type Agent interface {
	State(ctx context.Context) (claim.State, error)
	Claim(ctx context.Context, request *claim.Request) (claim.State, error)
	Close()
}

// Dialer returns agents that must prove to be in the very pod that the API server describes.
func Dialer(own *identity.Identity) func(*corev1.Pod) Agent {
	return func(pod *corev1.Pod) Agent {
		return claim.NewClient(net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(claim.Port)), own.TLS(agentKey(pod)))
	}
}

// Options are what a Pool works with.
type Options struct {
	Client kubernetes.Interface
	Pods   cache.Indexer
	Clock  clock.Clock
	Dial   func(*corev1.Pod) Agent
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
}

// warmPod is a pod whose labels do not say yet how its claim ended.
type warmPod struct {
	pod   *corev1.Pod
	agent Agent
	lent  bool

	// returnedAt is when a claim last gave it back. If it is still empty, that claim failed.
	returnedAt time.Time
}

// New returns a Pool that knows of no pod until Reconcile has seen it.
func New(options Options) *Pool {
	return &Pool{
		Options: options,
		lister:  corev1listers.NewPodLister(options.Pods),
		owned:   index.ByOwner[*corev1.Pod](options.Pods),
		pods:    map[types.NamespacedName]*warmPod{},
		shelves: map[string]*shelf{},
		sets:    map[types.NamespacedName]*Set{},
	}
}

// Reconcile is the ready-pod check. It asks a pod's agent what it holds: an empty pod is offered for
// claims, and any other is handed over to its function. So a claim is finished the same way whether this
// replica made it or one that has crashed.
func (p *Pool) Reconcile(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return controller.NewPermanentError(err)
	}
	pod, err := p.lister.Pods(name.Namespace).Get(name.Name)
	if err != nil || !isUnsettled(pod) {
		p.forget(name.AsNamespacedName())
		return nil //nolint:nilerr // A lister's only error is that the pod is gone.
	}

	w := p.track(pod)
	state, err := w.agent.State(ctx)
	if err != nil {
		p.withdraw(w)
		p.Check(index.KeyOf(pod), unreachableInterval)
		return controller.NewPermanentError(fmt.Errorf("asking the agent: %w", err))
	}
	if state.Holder == nil {
		return controller.NewRequeueAfter(p.offer(w))
	}

	p.withdraw(w)
	if roleOf(state) != marks.Role(pod) {
		if err := p.handOver(ctx, pod, state); err != nil {
			p.Check(index.KeyOf(pod), unreachableInterval)
			return err
		}
	}
	if state.Loading {
		return controller.NewRequeueAfter(loadingInterval)
	}
	return nil
}

// isUnsettled includes a pod whose runtime died while loading: its agent still knows why.
func isUnsettled(pod *corev1.Pod) bool {
	switch marks.Role(pod) {
	case marks.RoleWarm:
		return podstatus.IsReady(pod)
	case marks.RoleLoading:
		return pod.DeletionTimestamp == nil
	default:
		return false
	}
}

func (p *Pool) handOver(ctx context.Context, pod *corev1.Pod, state claim.State) error {
	patch, err := makeHandover(pod, state)
	if err != nil {
		return err
	}
	_, err = p.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("handing the pod over to Function %q: %w", state.Holder.Function, err)
	}
	return nil
}

// CheckAll asks every agent again. A new leader calls it to find the claims that the last one cut short.
func (p *Pool) CheckAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.pods {
		p.Check(key, 0)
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

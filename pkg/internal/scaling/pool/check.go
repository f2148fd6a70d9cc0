package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"

	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

const (
	// checkInterval is how often an empty pod is checked. The check finds any claim that another replica left unfinished,
	// and keeps the connection to the agent open.
	checkInterval = 30 * time.Second

	// loadingInterval is how soon a pod is checked after a claim is sent, and how often while it loads. The check moves a
	// pod whose load is slow out of the pool, so that the Environment can replace it.
	loadingInterval = 250 * time.Millisecond

	// unreachableInterval is how soon a pod is checked again after a check or a claim of it has failed.
	unreachableInterval = time.Second

	// unreachableTimeout is how long a ready pod's agent may be unreachable before that is reported to
	// the pod's Environment.
	unreachableTimeout = 10 * time.Second
)

// Reconcile is the ready-pod check. It asks a pod's agent what it holds. An empty pod is made available to claims, and a
// claimed pod is handed over to its Function. A claim is therefore finished in the same way whether it was made by this
// replica or by a replica that has since crashed.
func (p *Pool) Reconcile(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil {
		return controller.NewPermanentError(err)
	}
	pod, err := p.lister.Pods(name.Namespace).Get(name.Name)
	if err != nil || !needsCheck(pod) {
		p.forget(name.AsNamespacedName())
		return nil //nolint:nilerr // A lister's only error is that the pod is gone.
	}

	w := p.track(pod)
	state, err := w.agent.State(ctx)
	if err != nil {
		p.removeIdle(w)
		p.Check(index.KeyOf(pod), unreachableInterval)
		if w.unreachableSince.IsZero() {
			w.unreachableSince = p.Clock.Now()
		}
		if isUnreachable(err) && p.Clock.Since(w.unreachableSince) >= unreachableTimeout {
			err = errors.Join(err, p.markUnreachable(ctx, pod, true))
		}
		return controller.NewPermanentError(fmt.Errorf("asking the agent: %w", err))
	}
	w.unreachableSince = time.Time{}
	if err := p.markUnreachable(ctx, pod, false); err != nil {
		return err
	}
	if state.Holder == nil {
		// Prefetch before the pod becomes available. Otherwise a waiting claim would get the pod at once, and find the only
		// connection to its agent busy.
		p.prefetch(ctx, w)
		return controller.NewRequeueAfter(p.addIdle(w))
	}

	p.removeIdle(w)
	if roleOf(state) != labels.Role(pod) {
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

// needsCheck reports whether a pod's agent should be asked for its state. A loading pod is checked even if it is not ready,
// because if its runtime has died, its agent still knows why.
func needsCheck(pod *corev1.Pod) bool {
	switch labels.Role(pod) {
	case labels.RoleWarm:
		return podstatus.IsReady(pod)
	case labels.RoleLoading:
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

// markUnreachable sets or removes the annotation which tells the pod's Environment that no function can claim the pod,
// although the kubelet reports it as ready.
func (p *Pool) markUnreachable(ctx context.Context, pod *corev1.Pod, isUnreachable bool) error {
	if metav1.HasAnnotation(pod.ObjectMeta, labels.UnreachableKey) == isUnreachable {
		return nil
	}
	value := "null"
	if isUnreachable {
		value = `"true"`
	}
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "annotations": {%q: %s}}}`, pod.UID, labels.UnreachableKey, value)
	if _, err := p.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("recording whether the agent answers: %w", err)
	}
	return nil
}

// CheckAll schedules a check of every pod. A new leader calls it to find the claims that the previous
// leader left unfinished.
func (p *Pool) CheckAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.pods {
		p.Check(key, 0)
	}
}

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
	// checkInterval finds a claim that another replica left unfinished, and keeps the connection warm.
	checkInterval = 30 * time.Second

	// loadingInterval is how soon a pod whose load is slow leaves the pool, so that it can be replaced.
	loadingInterval = 250 * time.Millisecond

	unreachableInterval = time.Second

	// maxSilence is how long a ready pod's agent may take no connection before its Environment says so.
	maxSilence = 10 * time.Second
)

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
		if w.silentSince.IsZero() {
			w.silentSince = p.Clock.Now()
		}
		if isUnreachable(err) && p.Clock.Since(w.silentSince) >= maxSilence {
			err = errors.Join(err, p.markUnreachable(ctx, pod, true))
		}
		return controller.NewPermanentError(fmt.Errorf("asking the agent: %w", err))
	}
	w.silentSince = time.Time{}
	if err := p.markUnreachable(ctx, pod, false); err != nil {
		return err
	}
	if state.Holder == nil {
		// First, or a claim that is waiting for this pod would find its one connection busy.
		p.prefetch(ctx, w)
		return controller.NewRequeueAfter(p.offer(w))
	}

	p.withdraw(w)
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

// isUnsettled includes a pod whose runtime died while loading: its agent still knows why.
func isUnsettled(pod *corev1.Pod) bool {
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

// markUnreachable tells the pod's Environment that no function can claim the pod, though the kubelet finds it ready.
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

// CheckAll asks every agent again. A new leader calls it to find the claims that the last one cut short.
func (p *Pool) CheckAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.pods {
		p.Check(key, 0)
	}
}

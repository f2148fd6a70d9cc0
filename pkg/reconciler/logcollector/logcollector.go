package logcollector

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/reconciler/logcollector/internal/collect"
)

// collector is the part of collect.Collector that the reconciler drives.
type collector interface {
	Collect(namespace storage.Namespace, pod *corev1.Pod) error
	Finish(key types.NamespacedName)
	StopAll(matches func(types.NamespacedName) bool)
	Stop(key types.NamespacedName)
}

type reconciler struct {
	pkgreconciler.LeaderAwareFuncs

	collector  collector
	config     func() *config.Config
	pods       corev1listers.PodLister
	namespaces corev1listers.NamespaceLister
}

// leaderKey gives all the pods of a namespace one leader, which can then hold them to the namespace's limits.
func leaderKey(pod types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Name: pod.Namespace}
}

// IsLeaderFor implements election.Reconciler.
func (r *reconciler) IsLeaderFor(pod types.NamespacedName) bool {
	return r.LeaderAwareFuncs.IsLeaderFor(leaderKey(pod))
}

// hasFunction is false for a pod that still waits in its pool.
func hasFunction(pod *corev1.Pod) bool { return pod.Labels[labels.FunctionUIDKey] != "" }

// Reconcile implements controller.Reconciler. It only tells the collector about the pod, and waits for nothing.
func (r *reconciler) Reconcile(_ context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil || !r.IsLeaderFor(name.AsNamespacedName()) {
		return controller.NewSkipKey(key)
	}
	pod, err := r.pods.Pods(name.Namespace).Get(name.Name)
	switch cfg := r.config(); {
	case err != nil:
		r.collector.Finish(name.AsNamespacedName())
	case !hasFunction(pod) || !cfg.Allows(pod.Namespace) || cfg.Store.LogLimit() == 0:
		r.collector.Stop(name.AsNamespacedName())
	case collect.StateOf(pod).HasLog:
		return r.collect(name.AsNamespacedName(), pod)
	}
	return nil
}

func (r *reconciler) collect(key types.NamespacedName, pod *corev1.Pod) error {
	namespace, err := r.namespaces.Get(pod.Namespace)
	if err != nil {
		return err
	}
	if err := r.collector.Collect(storage.Namespace{Name: namespace.Name, UID: string(namespace.UID)}, pod); err != nil {
		return controller.NewPermanentError(err)
	}
	// A demotion during this pass would not have found the pod yet.
	if !r.IsLeaderFor(key) {
		r.collector.Stop(key)
	}
	return nil
}

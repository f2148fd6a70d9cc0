package scaler

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/scaling/autoscaler"
	"stoke.dev/stoke/pkg/internal/scaling/pool"
	"stoke.dev/stoke/pkg/internal/scaling/workload"
)

type reconciler struct {
	kube       kubernetes.Interface
	dynamic    dynamic.Interface
	clock      clock.PassiveClock
	functions  listers.FunctionLister
	pods       index.Pods
	resolver   *executor.Resolver
	references *references.Tracker
	workloads  *workload.Cache
	pool       *pool.Pool
	autoscaler *autoscaler.Autoscaler

	// replicas maps a key to its *workload.Replicas, which remembers writes that the cache does not show yet.
	replicas sync.Map
}

// ReconcileKind implements the generated reconciler's interface.
func (r *reconciler) ReconcileKind(ctx context.Context, sks *v1.ServerlessService) pkgreconciler.Event {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()

	// If this replica lost the leadership during the pass, cancel any claim that the pass has left waiting.
	defer func() {
		if key := index.KeyOf(sks); !r.autoscaler.Leads(key) {
			r.forget(key)
		}
	}()

	if !config.FromContext(ctx).Allows(sks.Namespace) {
		return r.withdraw(ctx, sks)
	}
	// Wait until the ServerlessService's own reconciler has checked the spec. That reconciler decides
	// whether a new target may be scaled.
	if sks.Status.Limits == nil || !labels.BelongsToFunction(sks) && sks.Status.ObservedGeneration != sks.Generation {
		return nil
	}
	find := r.podsOfWorkload
	if labels.BelongsToFunction(sks) {
		find = r.podsOfFunction
	}
	pods, err := find(ctx, sks)
	if err != nil {
		return err
	}
	if pods == nil {
		r.forget(index.KeyOf(sks))
		return nil
	}
	again, err := r.autoscaler.Reconcile(ctx, sks, pods)
	if err == nil && again > 0 {
		return controller.NewRequeueAfter(again)
	}
	return err
}

// podsOfWorkload returns the pods of a ServerlessService that a user wrote. It wakes any other workload that the service once scaled.
func (r *reconciler) podsOfWorkload(ctx context.Context, sks *v1.ServerlessService) (autoscaler.PodSet, error) {
	w, err := r.workloadOf(sks)
	if err != nil {
		return nil, err
	}
	// A ServerlessService with no URL has no Service through which a request could wake the workload, so
	// it must not scale it.
	if w == nil || sks.Status.URL == nil {
		return nil, r.release(ctx, index.KeyOf(sks), "")
	}
	return r.follow(ctx, workload.State{Service: sks, Workload: w}), r.release(ctx, index.KeyOf(sks), w.UID)
}

// workloadOf returns nil if the service has no workload that it may scale.
func (r *reconciler) workloadOf(sks *v1.ServerlessService) (*workload.Workload, error) {
	if sks.Spec.ScaleTargetRef == nil || !sks.Status.GetCondition(v1.ServerlessServiceConditionScalable).IsTrue() {
		return nil, nil
	}
	w, err := r.workloads.Get(sks.Namespace, sks.Spec.ScaleTargetRef)
	return w, problem.Ignore(err)
}

func (r *reconciler) follow(ctx context.Context, state workload.State) *workload.Replicas {
	stored, _ := r.replicas.LoadOrStore(index.KeyOf(state.Service), workload.NewReplicas(ctx, r.dynamic, r.clock))
	replicas := stored.(*workload.Replicas)
	replicas.Follow(state)
	return replicas
}

// release wakes the workloads that a ServerlessService put to sleep, except the one that it still scales.
func (r *reconciler) release(ctx context.Context, key types.NamespacedName, except types.UID) error {
	for _, w := range r.workloads.PutToSleepBy(key) {
		if w.UID == except {
			continue
		}
		if err := workload.Release(ctx, r.dynamic, w); err != nil {
			return err
		}
	}
	return nil
}

// withdraw stops scaling a service whose namespace is no longer allowed. A Function loses its pods, and
// a user's workload is woken.
func (r *reconciler) withdraw(ctx context.Context, sks *v1.ServerlessService) error {
	if err := r.ObserveDeletion(ctx, index.KeyOf(sks)); err != nil {
		return err
	}
	t, ok := r.trackOf(sks)
	if !ok {
		return nil
	}
	if ref := sks.Spec.ScaleTargetRef; ref != nil {
		if w, err := r.workloads.Get(sks.Namespace, ref); err == nil && metav1.IsControlledBy(w, t.Function) && w.Replicas() > 0 {
			if err := workload.SetReplicas(ctx, r.dynamic, w, 0); err != nil {
				return err
			}
		}
	}
	return r.pool.DeleteAll(ctx, t.Function)
}

// ObserveDeletion implements pkgreconciler.OnDeletionInterface.
func (r *reconciler) ObserveDeletion(ctx context.Context, key types.NamespacedName) error {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()
	r.forget(key)
	return r.release(ctx, key, "")
}

func (r *reconciler) forget(key types.NamespacedName) {
	r.autoscaler.Forget(key)
	r.pool.Release(key)
	r.replicas.Delete(key)
	r.references.Forget(key)
}

// promote looks for work that the previous leader left unfinished: claims, and workloads that may need waking.
func (r *reconciler) promote(pkgreconciler.Bucket) {
	r.pool.CheckAll()
	r.workloads.EnqueueSleepers()
}

func (r *reconciler) demote(bucket pkgreconciler.Bucket) {
	for _, key := range r.autoscaler.Keys() {
		if bucket.Has(key) {
			r.forget(key)
		}
	}
}

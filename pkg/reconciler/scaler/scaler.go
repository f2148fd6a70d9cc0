package scaler

import (
	"context"
	"sync"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	appsv1listers "k8s.io/client-go/listers/apps/v1"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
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
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/scaling/pool"
	"stoke.dev/stoke/pkg/internal/scaling/workload"
)

type reconciler struct {
	kube       kubernetes.Interface
	dynamic    dynamic.Interface
	clock      clock.PassiveClock
	functions  listers.FunctionLister
	revisions  appsv1listers.ControllerRevisionLister
	pods       index.Pods
	resolver   *executor.Resolver
	references *references.Tracker
	workloads  *workload.Cache
	pool       *pool.Pool
	autoscaler *autoscaler.Autoscaler

	// targets maps a key to its *workload.Replicas, which remembers writes that the cache does not show yet.
	targets sync.Map
}

// ReconcileKind implements the generated reconciler's interface.
func (r *reconciler) ReconcileKind(ctx context.Context, sks *v1.ServerlessService) pkgreconciler.Event {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()

	// A pass that outlives a demotion must leave no claim waiting.
	defer func() {
		if key := index.KeyOf(sks); !r.autoscaler.Leads(key) {
			r.forget(key)
		}
	}()

	if !config.FromContext(ctx).Allows(sks.Namespace) {
		return r.withdraw(ctx, sks)
	}
	// Whether a new target may be scaled is for the ServerlessService's own reconciler to say.
	if sks.Status.Limits == nil || !labels.BelongsToFunction(sks) && sks.Status.ObservedGeneration != sks.Generation {
		return nil
	}
	find := r.ownTarget
	if labels.BelongsToFunction(sks) {
		find = r.functionTarget
	}
	target, err := find(ctx, sks)
	if err != nil {
		return err
	}
	if target == nil {
		r.forget(index.KeyOf(sks))
		return nil
	}
	again, err := r.autoscaler.Reconcile(ctx, sks, target)
	if err == nil && again > 0 {
		return controller.NewRequeueAfter(again)
	}
	return err
}

// ownTarget returns the target of a ServerlessService that a user wrote, and wakes any other that it once had.
func (r *reconciler) ownTarget(ctx context.Context, sks *v1.ServerlessService) (autoscaler.PodSet, error) {
	w, err := r.workloadOf(sks)
	if err != nil {
		return nil, err
	}
	// With no Service of its own, nothing could wake it.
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

func (r *reconciler) follow(ctx context.Context, plan workload.State) *workload.Replicas {
	stored, _ := r.targets.LoadOrStore(index.KeyOf(plan.Service), workload.NewReplicas(ctx, r.dynamic, r.clock))
	target := stored.(*workload.Replicas)
	target.Follow(plan)
	return target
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

// functionTarget returns a Function's pods from the pool and, if it has one, its Deployment.
func (r *reconciler) functionTarget(ctx context.Context, sks *v1.ServerlessService) (autoscaler.PodSet, error) {
	// The service may have taken the name of a user's own.
	if err := r.release(ctx, index.KeyOf(sks), ""); err != nil {
		return nil, err
	}
	fn, err := r.functions.Functions(sks.Namespace).Get(sks.Name)
	if err != nil || fn.DeletionTimestamp != nil || !metav1.IsControlledBy(sks, fn) {
		return nil, nil //nolint:nilerr // A lister's only error is that there is none.
	}
	p, err := r.plan(ctx, fn, sks.Status.Limits)
	if err != nil {
		return nil, err
	}
	w, err := r.workloadOf(sks)
	if err != nil {
		return nil, err
	}

	pooled := r.pool.Set(p.forPool())
	if w == nil || !metav1.IsControlledBy(w, fn) {
		return pooled, nil
	}
	if err := r.replaceStuckPods(ctx, fn, r.autoscaler.Demand.Requests(sks.UID) > 0); err != nil {
		logging.FromContext(ctx).Warnw("Replacing a pod that is stuck; the function is scaled all the same", zap.Error(err))
	}
	deployed := r.follow(ctx, workload.State{Service: sks, Workload: w, Starting: r.startingPods(fn), Obstacle: p.obstacle})
	if serve, _ := executor.Choose(p.latest, p.proven, &fn.Status, p.limits); serve != nil && serve.IsPooled() {
		return autoscaler.Handover{Primary: pooled, Secondary: deployed}, nil
	}
	return autoscaler.Handover{Primary: deployed, Secondary: pooled}, nil
}

func (r *reconciler) startingPods(fn *v1.Function) (starting []demand.Pod) {
	for _, pod := range r.pods.Of(fn) {
		if address, ok := executor.EarlyAddress(pod, ""); ok && pod.Labels[labels.DeployedKey] != "" {
			starting = append(starting, demand.Pod{UID: pod.UID, Address: address})
		}
	}
	return starting
}

// withdraw leaves a namespace that is no longer allowed: a Function loses its pods, and a user's workload is woken.
func (r *reconciler) withdraw(ctx context.Context, sks *v1.ServerlessService) error {
	if err := r.ObserveDeletion(ctx, index.KeyOf(sks)); err != nil {
		return err
	}
	fn, err := r.functions.Functions(sks.Namespace).Get(sks.Name)
	if err != nil || !metav1.IsControlledBy(sks, fn) {
		return nil //nolint:nilerr // A lister's only error is that there is none.
	}
	if ref := sks.Spec.ScaleTargetRef; ref != nil {
		if w, err := r.workloads.Get(sks.Namespace, ref); err == nil && metav1.IsControlledBy(w, fn) && w.Replicas() > 0 {
			if err := workload.SetReplicas(ctx, r.dynamic, w, 0); err != nil {
				return err
			}
		}
	}
	return r.pool.DeleteAll(ctx, fn)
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
	r.targets.Delete(key)
	r.references.Forget(key)
}

// promote looks for what the last leader left unfinished.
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

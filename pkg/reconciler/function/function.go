package function

import (
	"cmp"
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/clientset/versioned"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/child"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/kube/report"
)

const (
	eventRefresh  = "Refresh"
	eventSlowWake = "SlowWake"
)

type reconciler struct {
	kube        kubernetes.Interface
	stoke       versioned.Interface
	clock       clock.PassiveClock
	resolver    *executor.Resolver
	references  *references.Tracker
	services    listers.ServerlessServiceLister
	revisions   index.Owned[*appsv1.ControllerRevision]
	deployments index.Owned[*appsv1.Deployment]
	code        index.Owned[*corev1.ConfigMap]
	hpas        index.Owned[*autoscalingv2.HorizontalPodAutoscaler]
	pods        index.Pods
	refreshes   refreshCounter
	cutWork     cutWork

	// Deployments with no replicas queue for their refreshes separately, so that they do not delay Deployments that have
	// pods.
	awakeRefreshes, asleepRefreshes pace.Turns
}

// ReconcileKind implements the generated reconciler's interface.
func (r *reconciler) ReconcileKind(ctx context.Context, fn *v1.Function) pkgreconciler.Event {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()

	r.cutWork.report(ctx, fn)
	fn.Status.MissingInput = nil
	// Unless this pass ends up waiting to refresh, the function gives up its place in the refresh queues. An abandoned
	// place would delay every function behind it.
	var o *observation
	defer func() {
		if o == nil || !o.waitsToRefresh {
			r.leaveRefreshQueues(index.KeyOf(fn))
		}
	}()

	switch config.Admit(ctx, fn, fn.Status.MarkVersionFailed) {
	case config.Invalid:
		return nil
	case config.NotAllowed:
		fn.Status.MarkNotServing()
		fn.Status.Pods = 0
		return r.ObserveDeletion(ctx, index.KeyOf(fn))
	}
	o, err := r.observe(ctx, fn)
	if err != nil {
		return report.Error(err, fn.Status.MarkVersionFailed)
	}
	o.recordPods(ctx, fn)
	o.markConditions()
	p := plan.Make(o.Facts)
	o.expiresIn(p.ValidFor)
	r.recordInputs(ctx, fn, o.Latest)

	// Each of these runs even if an earlier one has failed: calls must reach whatever pods there are.
	deployment, workloadErr := r.reconcileWorkload(ctx, fn, o, p)
	workloadErr = report.Error(workloadErr, func(reason, message string) {
		fn.Status.MarkVersionFailed(reason, message)
		if deployment == nil && fn.Status.Pods == 0 {
			fn.Status.MarkNotServing()
		}
	})
	serviceErr := r.reconcileService(ctx, fn, o, deployment)
	historyErr := r.pruneHistory(ctx, fn)
	return cmp.Or(workloadErr, serviceErr, historyErr, requeueAfter(o.validFor))
}

func requeueAfter(delay time.Duration) error {
	if delay == 0 {
		return nil
	}
	return controller.NewRequeueAfter(delay)
}

// ObserveDeletion implements pkgreconciler.OnDeletionInterface.
func (r *reconciler) ObserveDeletion(_ context.Context, key types.NamespacedName) error {
	r.references.Forget(key)
	r.leaveRefreshQueues(key)
	r.cutWork.take(key)
	return nil
}

// demote releases the cached Secrets and ConfigMaps of a bucket's Functions, and their places in the refresh queues. Only
// the leader is told when a Function is deleted, so this replica would otherwise keep them for ever.
func (r *reconciler) demote(bucket pkgreconciler.Bucket) {
	r.references.ForgetAll(bucket.Has)
	r.awakeRefreshes.ForgetAll(bucket.Has)
	r.asleepRefreshes.ForgetAll(bucket.Has)
}

func (r *reconciler) reconcileService(ctx context.Context, fn *v1.Function, o *observation, deployment *appsv1.Deployment) error {
	want := makeServerlessService(fn, deployment)
	// Gateways must use the protocol of the pods that serve, which may run an earlier revision.
	serving := cmp.Or(o.serving(), o.Latest)
	if serving != nil {
		want.Spec.Protocol = serving.Protocol
	}
	want.Spec.PodProfile = executor.MakePodProfile(fn, serving)
	// Even if no version resolves, an existing Deployment can still scale up, and its pods get the same labels as before.
	// So the existing profile is kept.
	if have, err := r.services.ServerlessServices(fn.Namespace).Get(fn.Name); err == nil && serving == nil {
		want.Spec.PodProfile = cmp.Or(have.Spec.PodProfile, want.Spec.PodProfile)
	}
	// Only a gateway can add Fission's headers, and keep callers from the paths that load code.
	if want.Spec.Fission = o.fission(fn); want.Spec.Fission != nil {
		want.Spec.Mode = v1.ModeProxy
	}
	sks, err := child.Reconcile(ctx, r.services.ServerlessServices(fn.Namespace), r.stoke.StokeV1().ServerlessServices(fn.Namespace),
		want, func(have, want *v1.ServerlessService) { have.Spec = want.Spec })
	if err != nil {
		return report.Error(err, fn.Status.MarkServiceFailed)
	}
	fn.Status.PropagateServiceStatus(sks)
	return nil
}

package function

import (
	"cmp"
	"context"
	"errors"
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
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/child"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/kube/problem"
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

	// Refreshes of Deployments that are asleep have a line of their own, so they delay none that has pods.
	awakeRefreshes, asleepRefreshes pace.Turns
}

// ReconcileKind implements the generated reconciler's interface.
func (r *reconciler) ReconcileKind(ctx context.Context, fn *v1.Function) pkgreconciler.Event {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()

	r.cutWork.report(ctx, fn)
	// A function that kept a place in line that it no longer asks for would delay all those behind it.
	var o *observation
	defer func() {
		if o == nil || !o.waitsToRefresh {
			r.leaveRefreshLines(index.KeyOf(fn))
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
		return child.Report(err, fn.Status.MarkVersionFailed)
	}
	updateStatusAndWarn(ctx, fn, o)
	r.recordInputs(ctx, fn, o.latest)

	deployment, workloadErr := r.reconcileWorkload(ctx, fn, o)
	if workloadErr != nil {
		workloadErr = child.Report(workloadErr, func(reason, message string) {
			fn.Status.MarkVersionFailed(reason, message)
			if deployment == nil && fn.Status.Pods == 0 {
				fn.Status.MarkNotServing()
			}
		})
	}
	return cmp.Or(workloadErr, r.reconcileService(ctx, fn, o, deployment), r.pruneHistory(ctx, fn), requeueAfter(o.validFor))
}

// updateStatusAndWarn makes an event of each failure that is news.
func updateStatusAndWarn(ctx context.Context, fn *v1.Function, o *observation) {
	last, knownFailure := fn.Status.LastFailure, o.latestFailure(&fn.Status)
	o.updateStatus(&fn.Status)
	// Further tries at the same version tell nothing new.
	if failure := o.latestFailure(&fn.Status); failure != nil && knownFailure == nil {
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, failure.Reason, "Revision %q does not start: %s", failure.Revision, podstatus.Summary(failure))
	}
	if failure := fn.Status.LastFailure; failure != last && failure.Reason == v1.ReasonUnresponsive {
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, failure.Reason, "Pod %s: %s", failure.Pod, failure.Message)
	}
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
	r.leaveRefreshLines(key)
	r.cutWork.take(key)
	return nil
}

// demote lets go of Secrets and places in line: only a leader hears that a Function has been deleted.
func (r *reconciler) demote(bucket pkgreconciler.Bucket) {
	r.references.ForgetAll(bucket.Has)
	r.awakeRefreshes.ForgetAll(bucket.Has)
	r.asleepRefreshes.ForgetAll(bucket.Has)
}

// observe stores the latest revision, and resolves it and the last one that loaded.
func (r *reconciler) observe(ctx context.Context, fn *v1.Function) (*observation, error) {
	reader := r.references.Begin(index.KeyOf(fn))
	defer reader.End()

	o := &observation{now: r.clock.Now(), pods: r.pods.Of(fn), limits: config.FromContext(ctx).Limits(&fn.Spec.TrafficSpec)}
	revision, err := r.reconcileRevision(ctx, reader, fn)
	if err == nil {
		o.latest, err = r.resolver.Resolve(ctx, reader, fn, revision)
	}
	if err != nil && !errors.As(err, &o.problem) {
		return nil, err
	}
	if o.latest != nil && o.latest.Revision == fn.Status.ProvenRevision {
		o.proven = o.latest
	} else if proven, err := r.revisions.In(fn.Namespace).Get(fn.Status.ProvenRevision); err == nil {
		// With a problem of its own, there is nothing to fall back to.
		if o.proven, err = r.resolver.Resolve(ctx, reader, fn, proven); problem.Ignore(err) != nil {
			return nil, err
		}
	}
	o.missingSecrets = missingAgentSecrets(ctx, reader, o.latest, o.proven)
	return o, nil
}

func (r *reconciler) reconcileService(ctx context.Context, fn *v1.Function, o *observation, deployment *appsv1.Deployment) error {
	want := makeServerlessService(fn, deployment)
	// Gateways must speak what the pods do, and those may be an earlier revision's.
	serving := o.latest
	if o.provenServes(&fn.Status) {
		serving, want.Spec.Protocol = o.proven, o.proven.Protocol
	}
	want.Spec.PodProfile = executor.MakePodProfile(fn, serving)
	// A Deployment can still wake, with the labels that it had.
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
		return child.Report(err, fn.Status.MarkServiceFailed)
	}
	fn.Status.PropagateServiceStatus(sks)
	return nil
}

package function

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/kmap"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/kube/child"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/kube/podtemplate"
)

// reconcileWorkload writes the children that the track's executor needs, and deletes those that it does not.
func (r *reconciler) reconcileWorkload(ctx context.Context, o *observation, p plan.Plan) error {
	fn := o.track.Function
	var proofPods int32
	if p.Deploy == p.Prove {
		proofPods = p.ProofPods
	}
	switch runnable := p.Deploy; {
	case runnable == nil:
		// No version can be resolved, so the existing pods are left to serve.
	case !runnable.IsPooled():
		if wait := r.waitToRefresh(ctx, o.track, o.deployment, runnable, proofPods); wait > 0 {
			o.waitsToRefresh = true
			o.expiresIn(wait)
			break
		}
		if runnable.Ticket != nil && o.missingSecrets.Has(runnable.Ticket.Name) {
			if err := r.createTicket(ctx, fn, runnable); err != nil {
				return err
			}
		}
		deployed, err := r.deploy(ctx, o.track, runnable, proofPods)
		if err != nil {
			return err
		}
		o.deployment = deployed
		if runnable.AnnounceKey != nil && o.missingSecrets.Has(runnable.AnnounceKey.Name) {
			r.createAnnounceKey(ctx, fn, runnable.AnnounceKey, deployed)
		}
	case o.deployment != nil && isHandedOver(o.deployment, runnable.Revision == o.Status.ProvenRevision):
		if err := child.Prune(ctx, r.kube.AppsV1().Deployments(fn.Namespace), []*appsv1.Deployment{o.deployment}, func(*appsv1.Deployment) bool { return false }); err != nil {
			return err
		}
		o.deployment = nil
	}

	if err := r.reconcileHPA(ctx, o); err != nil {
		return err
	}
	return podstatus.RefusalOf(o.deployment)
}

// isHandedOver reports whether the pool has taken over from a Deployment, which can then be deleted. The autoscaler
// shrinks the Deployment as pods are claimed from the pool, but never below its proof pods. So a Deployment with an
// unfinished proof would never reach zero, and counts as handed over once the pool's revision has loaded.
func isHandedOver(deployment *appsv1.Deployment, poolIsProven bool) bool {
	return ptr.Deref(deployment.Spec.Replicas, 1) == 0 || poolIsProven && deployment.Annotations[labels.ProofPodsKey] != "0"
}

func (r *reconciler) deploy(ctx context.Context, t track.Track, runnable *executor.Runnable, proofPods int32) (*appsv1.Deployment, error) {
	fn := t.Function
	if runnable.Code != nil {
		// The ConfigMap is immutable, so an existing one needs no update.
		if _, err := child.Reconcile(ctx, r.code.In(fn.Namespace), r.kube.CoreV1().ConfigMaps(fn.Namespace), runnable.Code, func(_, _ *corev1.ConfigMap) {}); err != nil {
			return nil, err
		}
	}
	return child.Reconcile(ctx, r.deployments.In(fn.Namespace), r.kube.AppsV1().Deployments(fn.Namespace),
		executor.MakeDeployment(t, runnable, proofPods), func(have, want *appsv1.Deployment) {
			podtemplate.KeepRestart(&have.Spec.Template, &want.Spec.Template)
			have.Annotations = kmap.Union(have.Annotations, want.Annotations)
			want.Spec.Replicas, want.Spec.ProgressDeadlineSeconds = have.Spec.Replicas, have.Spec.ProgressDeadlineSeconds
			have.Spec = want.Spec
		})
}

func (r *reconciler) reconcileHPA(ctx context.Context, o *observation) error {
	fn := o.track.Function
	client := r.kube.AutoscalingV2().HorizontalPodAutoscalers(fn.Namespace)
	if o.deployment == nil || fn.Spec.Scaling.TargetCPUPercent == nil {
		return child.Prune(ctx, client, r.hpas.Of(fn), func(hpa *autoscalingv2.HorizontalPodAutoscaler) bool { return hpa.Name != o.track.Name() })
	}
	_, err := child.Reconcile(ctx, r.hpas.In(fn.Namespace), client, executor.MakeHPA(o.track, o.Limits),
		func(have, want *autoscalingv2.HorizontalPodAutoscaler) { have.Spec = want.Spec })
	return err
}

// pruneCode deletes the function's code ConfigMaps, except those that the template of one of its Deployments, or one of
// their remaining pods, may mount. candidate is nil if the pass has left the candidate's Deployment as it is.
func (r *reconciler) pruneCode(ctx context.Context, fn *v1.Function, main, candidate *observation) error {
	deployments := []*appsv1.Deployment{main.deployment}
	if candidate != nil {
		deployments = append(deployments, candidate.deployment)
	} else if fn.Status.Rollout != nil {
		deployments = append(deployments, r.deployments.Of(fn)...)
	}
	mounted := sets.New[string]()
	for _, deployment := range deployments {
		if deployment != nil {
			mounted.Insert(deployment.Spec.Template.Labels[stoke.RevisionLabelKey])
		}
	}
	if mounted.Len() > 0 {
		for _, pod := range r.pods.Of(fn) {
			mounted.Insert(pod.Labels[stoke.RevisionLabelKey])
		}
	}
	return child.Prune(ctx, r.kube.CoreV1().ConfigMaps(fn.Namespace), r.code.Of(fn), func(code *corev1.ConfigMap) bool { return mounted.Has(code.Name) })
}

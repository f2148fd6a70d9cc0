package function

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/kmap"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/kube/child"
	"stoke.dev/stoke/pkg/internal/kube/labels"
)

// kubectlRestartKey is the annotation that "kubectl rollout restart" sets on a pod template. It must be kept when the
// Deployment is updated, or the restart would be undone.
const kubectlRestartKey = "kubectl.kubernetes.io/restartedAt"

// reconcileWorkload writes the children that the executor needs and prunes all others. It returns the
// function's Deployment, if it has one, even with an error.
func (r *reconciler) reconcileWorkload(ctx context.Context, fn *v1.Function, o *observation, p plan.Plan) (deployment *appsv1.Deployment, err error) {
	existing := r.deployments.Of(fn)
	if len(existing) > 0 {
		deployment = existing[0]
	}

	var proofPods int32
	if p.Deploy == p.Prove {
		proofPods = p.ProofPods
	}
	switch runnable := p.Deploy; {
	case runnable == nil:
		// No version can be resolved, so the existing pods are left to serve.
	case !runnable.IsPooled():
		if wait := r.waitToRefresh(ctx, fn, deployment, runnable, proofPods); wait > 0 {
			o.waitsToRefresh = true
			o.expiresIn(wait)
			break
		}
		if runnable.Ticket != nil && o.missingSecrets.Has(runnable.Ticket.Name) {
			if err := r.createTicket(ctx, fn, runnable); err != nil {
				return deployment, err
			}
		}
		deployed, err := r.deploy(ctx, fn, runnable, proofPods)
		if err != nil {
			return deployment, err
		}
		deployment = deployed
		if runnable.AnnounceKey != nil && o.missingSecrets.Has(runnable.AnnounceKey.Name) {
			r.createAnnounceKey(ctx, fn, runnable.AnnounceKey, deployment)
		}
	case deployment != nil && isHandedOver(deployment, runnable.Revision == fn.Status.ProvenRevision):
		if err := child.Prune(ctx, r.kube.AppsV1().Deployments(fn.Namespace), existing, func(*appsv1.Deployment) bool { return false }); err != nil {
			return deployment, err
		}
		deployment = nil
	}

	if err := r.reconcileHPA(ctx, fn, o.Limits, deployment); err != nil {
		return deployment, err
	}
	if err := r.pruneCode(ctx, fn, deployment, o.pods); err != nil {
		return deployment, err
	}
	return deployment, refusalOf(deployment)
}

// isHandedOver reports whether the pool has taken over from a Deployment, which can then be deleted. The autoscaler
// shrinks the Deployment as pods are claimed from the pool, but never below its proof pods. So a Deployment with an
// unfinished proof would never reach zero, and counts as handed over once the pool's revision has loaded.
func isHandedOver(deployment *appsv1.Deployment, poolIsProven bool) bool {
	return ptr.Deref(deployment.Spec.Replicas, 1) == 0 || poolIsProven && deployment.Annotations[labels.ProofPodsKey] != "0"
}

func (r *reconciler) deploy(ctx context.Context, fn *v1.Function, runnable *executor.Runnable, proofPods int32) (*appsv1.Deployment, error) {
	if runnable.Code != nil {
		// The ConfigMap is immutable, so an existing one needs no update.
		if _, err := child.Reconcile(ctx, r.code.In(fn.Namespace), r.kube.CoreV1().ConfigMaps(fn.Namespace), runnable.Code, func(_, _ *corev1.ConfigMap) {}); err != nil {
			return nil, err
		}
	}
	return child.Reconcile(ctx, r.deployments.In(fn.Namespace), r.kube.AppsV1().Deployments(fn.Namespace),
		executor.MakeDeployment(fn, runnable, proofPods), func(have, want *appsv1.Deployment) {
			if at, ok := have.Spec.Template.Annotations[kubectlRestartKey]; ok {
				want.Spec.Template.Annotations[kubectlRestartKey] = at
			}
			have.Annotations = kmap.Union(have.Annotations, want.Annotations)
			want.Spec.Replicas, want.Spec.ProgressDeadlineSeconds = have.Spec.Replicas, have.Spec.ProgressDeadlineSeconds
			have.Spec = want.Spec
		})
}

// refusalOf returns the reason that a Deployment's pods cannot even be created, such as a quota.
func refusalOf(deployment *appsv1.Deployment) error {
	if deployment == nil {
		return nil
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return fmt.Errorf("creating a pod: %s", condition.Message)
		}
	}
	return nil
}

func (r *reconciler) reconcileHPA(ctx context.Context, fn *v1.Function, limits *v1.Limits, deployment *appsv1.Deployment) error {
	client := r.kube.AutoscalingV2().HorizontalPodAutoscalers(fn.Namespace)
	if deployment == nil || fn.Spec.Scaling.TargetCPUPercent == nil {
		return child.Prune(ctx, client, r.hpas.Of(fn), func(*autoscalingv2.HorizontalPodAutoscaler) bool { return false })
	}
	_, err := child.Reconcile(ctx, r.hpas.In(fn.Namespace), client, executor.MakeHPA(fn, limits),
		func(have, want *autoscalingv2.HorizontalPodAutoscaler) { have.Spec = want.Spec })
	return err
}

// pruneCode deletes the function's code ConfigMaps, except those that the Deployment's template or one of its remaining
// pods may mount.
func (r *reconciler) pruneCode(ctx context.Context, fn *v1.Function, deployment *appsv1.Deployment, pods []*corev1.Pod) error {
	return child.Prune(ctx, r.kube.CoreV1().ConfigMaps(fn.Namespace), r.code.Of(fn), func(code *corev1.ConfigMap) bool {
		return deployment != nil && (deployment.Spec.Template.Labels[stoke.RevisionLabelKey] == code.Name ||
			slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Labels[stoke.RevisionLabelKey] == code.Name }))
	})
}

package function

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// waitToRefresh returns how long a refresh of the Deployment must wait for its turn, or 0 if the Deployment may be
// written now. One changed Secret can start hundreds of rollouts, and a cold start would queue behind them: in the
// kubelet if the Deployments have pods, and in Kubernetes' Deployment controller even if they have none.
func (r *reconciler) waitToRefresh(ctx context.Context, t track.Track, deployment *appsv1.Deployment, runnable *executor.Runnable, proofPods int32) time.Duration {
	key, own, other := t.Key(), &r.awakeRefreshes, &r.asleepRefreshes
	if deployment != nil && ptr.Deref(deployment.Spec.Replicas, 1) == 0 {
		own, other = other, own
	}
	other.Forget(key)
	if proofPods > 0 || !isRefresh(t, deployment, runnable) {
		return 0
	}
	return own.Wait(key, r.clock.Now(), config.FromContext(ctx).RolloutInterval)
}

func (r *reconciler) leaveRefreshQueues(key types.NamespacedName) {
	r.awakeRefreshes.Forget(key)
	r.asleepRefreshes.Forget(key)
}

// isRefresh reports whether runnable differs from the deployed version only by a changed Secret, ConfigMap or
// Environment. It is false if the deployed version fails to load, because the change may be the fix and should not wait.
func isRefresh(t track.Track, deployment *appsv1.Deployment, runnable *executor.Runnable) bool {
	if deployment == nil {
		return false
	}
	deployed := &deployment.Spec.Template
	return deployed.Labels[stoke.VersionLabelKey] != runnable.Digest &&
		podstatus.LoadFailure(t.Status(), deployed.Labels[stoke.VersionLabelKey]) == nil &&
		deployed.Labels[stoke.RevisionLabelKey] == runnable.Revision &&
		deployed.Annotations[stoke.RestartedAtAnnotationKey] == t.Function.Annotations[stoke.RestartedAtAnnotationKey]
}

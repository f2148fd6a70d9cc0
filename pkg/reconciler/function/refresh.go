package function

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// waitToRefresh spaces out the rollouts that no edit of the Function asked for. One Secret may start
// hundreds, and a cold start would wait behind them: in the kubelet for those that have pods, and in
// Kubernetes' Deployment controller even for those that have none.
func (r *reconciler) waitToRefresh(ctx context.Context, fn *v1.Function, deployment *appsv1.Deployment, w *executor.Runnable, proofPods int32) time.Duration {
	key, own, other := index.KeyOf(fn), &r.awakeRefreshes, &r.asleepRefreshes
	if deployment != nil && ptr.Deref(deployment.Spec.Replicas, 1) == 0 {
		own, other = other, own
	}
	other.Forget(key)
	if proofPods > 0 || !isRefresh(fn, deployment, w) {
		return 0
	}
	return own.Wait(key, r.clock.Now(), config.FromContext(ctx).RolloutInterval)
}

func (r *reconciler) leaveRefreshLines(key types.NamespacedName) {
	r.awakeRefreshes.Forget(key)
	r.asleepRefreshes.Forget(key)
}

// isRefresh reports whether w differs from what is deployed only by a change to one of its inputs. If what is
// deployed does not work, it may be waiting for that very change.
func isRefresh(fn *v1.Function, deployment *appsv1.Deployment, w *executor.Runnable) bool {
	if deployment == nil {
		return false
	}
	deployed := &deployment.Spec.Template
	return deployed.Labels[stoke.VersionLabelKey] != w.Digest &&
		podstatus.LoadFailure(&fn.Status, deployed.Labels[stoke.VersionLabelKey]) == nil &&
		deployed.Labels[stoke.RevisionLabelKey] == w.Revision &&
		deployed.Annotations[stoke.RestartedAtAnnotationKey] == fn.Annotations[stoke.RestartedAtAnnotationKey]
}

package scaler

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/kube/child"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/scaling/pool"
)

const kubeletMaxBackoff = 5 * time.Minute

// replaceStuckPods deletes the pods of a track's Deployment that cannot serve calls, but that
// Kubernetes would not replace.
func (r *reconciler) replaceStuckPods(ctx context.Context, t track.Track, hasCallers bool) error {
	pods := slices.DeleteFunc(t.Select(r.pods.Of(t.Function)), func(pod *corev1.Pod) bool {
		return pod.Labels[labels.DeployedKey] == "" || pod.DeletionTimestamp != nil
	})
	for _, pod := range findStuck(pods, t.Status().LastFailure, hasCallers, r.clock.Now()) {
		if err := child.Delete(ctx, r.kube.CoreV1().Pods(pod.Namespace), pod, metav1.DeleteOptions{GracePeriodSeconds: new(executor.BriefGracePeriod)}); err != nil {
			return err
		}
	}
	return nil
}

// findStuck returns the pods that hang, once the Function's status has recorded the failure. If there are none, and callers
// are waiting while every pod is in the kubelet's restart back-off, it returns one of those pods. That back-off grows to
// five minutes, whereas a replacement pod starts at once.
func findStuck(pods []*corev1.Pod, recorded *v1.Failure, hasCallers bool, now time.Time) (stuck []*corev1.Pod) {
	mayRetry := hasCallers && len(pods) > 0
	for _, pod := range pods {
		failure := podstatus.FailureOf(pod)
		if failure == nil {
			mayRetry = false
			continue
		}
		if failure.Reason == v1.ReasonUnresponsive && recorded != nil && (recorded.Unresolved || !recorded.Time.Before(&failure.Time)) {
			stuck = append(stuck, pod)
		}
		interval := pool.CallerRetryInterval(failure.Reason == v1.ReasonDownloadFailed, kubeletMaxBackoff)
		mayRetry = mayRetry && podstatus.AwaitsRestart(pod) && now.Sub(failure.Time.Time) >= interval
	}
	if len(stuck) == 0 && mayRetry {
		return pods[:1]
	}
	return stuck
}

package eventtrigger

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

// reportedReasons are those that a consumer may give. Its pod is a tenant's.
var reportedReasons = []string{
	v1.ReasonInvalidSpec, v1.ReasonConnectionFailed, v1.ReasonCredentialsRefused, v1.ReasonAccessDenied, v1.ReasonTopicMissing, v1.ReasonSourceMisconfigured,
	v1.ReasonTargetUnavailable, v1.ReasonReplyFailed, v1.ReasonDeadLetterFailed,
}

// recordSource keeps startTime for as long as the source is the same. It is the object's creation for a trigger's first source, so
// that nothing published after the trigger was applied is missed, however late this pass is. The times of later ones come from now.
func recordSource(t *v1.EventTrigger, now time.Time) {
	status, digest := &t.Status, digestOf(t.Spec.Source)
	switch {
	case status.StartTime == nil && t.Generation <= 1:
		status.StartTime = new(metav1.NewMicroTime(t.CreationTimestamp.Time))
	case status.StartTime == nil || status.SourceDigest != digest:
		status.StartTime = new(metav1.NewMicroTime(now.Truncate(time.Microsecond)))
	}
	status.Source, status.SourceDigest = fmt.Sprintf("%.100s", t.Spec.Source.Summary()), digest
}

// markPod records why the consumer's pod has no connection to this controller.
func markPod(status *v1.EventTriggerStatus, pod *corev1.Pod, linkErr error) {
	switch obstacle := podstatus.ObstacleOf(pod); {
	case obstacle != nil:
		status.MarkNotConsuming(obstacle.Reason, fmt.Sprintf("the consumer's pod %q does not run: %s", pod.Name, obstacle.Message))
	case podstatus.Unschedulable(pod) != "":
		status.MarkNotConsuming(v1.ReasonPodPending, fmt.Sprintf("the consumer's pod %q has no node: %s", pod.Name, podstatus.Unschedulable(pod)))
	case linkErr != nil:
		status.MarkNotConsuming(v1.ReasonUnreachable, fmt.Sprintf(
			"the controller cannot connect to the consumer's pod %q; a NetworkPolicy must admit it on port %d: %v", pod.Name, subscription.Port, linkErr))
	default:
		status.MarkConsumerPending(v1.ReasonStarting, fmt.Sprintf("the consumer's pod %q is starting", pod.Name))
	}
}

// recordReport keeps the times that the status has if the report has none, as that of a new pod does not.
func recordReport(status *v1.EventTriggerStatus, report subscription.Report) {
	switch {
	case slices.Contains(reportedReasons, report.Reason):
		status.MarkNotConsuming(report.Reason, report.Message)
	case report.Reason != "":
		status.MarkNotConsuming(v1.ReasonConnectionFailed, report.Message)
	case report.IsConnected:
		status.MarkConsuming()
	default:
		status.MarkConsumerPending(v1.ReasonConnecting, "the consumer is connecting to the source")
	}
	if report.IsConnected {
		status.Lag = &report.Lag
	}
	if !report.LastDelivery.IsZero() {
		status.LastDeliveryTime = new(metav1.NewTime(report.LastDelivery).Rfc3339Copy())
	}
	if !report.LastDeadLetter.IsZero() {
		status.LastDeadLetter = &v1.DeadLetter{Time: metav1.NewTime(report.LastDeadLetter).Rfc3339Copy(), Message: report.DeadLetterCause}
	}
}

package serverlessservice

import (
	"context"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/system"

	duckv1 "stoke.dev/stoke/pkg/apis/duck/v1"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/kube/report"
	"stoke.dev/stoke/pkg/internal/scaling/workload"
)

func targetOfHPA(hpa *autoscalingv2.HorizontalPodAutoscaler) string {
	ref := hpa.Spec.ScaleTargetRef
	return workload.Key(hpa.Namespace, ref.APIVersion, ref.Kind, ref.Name)
}

func indexHPAs(indexer cache.Indexer) index.Index[*autoscalingv2.HorizontalPodAutoscaler] {
	return index.New(indexer, "target", func(hpa *autoscalingv2.HorizontalPodAutoscaler) []string { return []string{targetOfHPA(hpa)} })
}

func indexHosts(indexer cache.Indexer) index.Index[*v1.ServerlessService] {
	return index.New(indexer, "host", func(sks *v1.ServerlessService) []string { return sks.Spec.Hosts })
}

// checkTarget sets the Scalable condition, which tells the autoscaler whether it may scale the workload. It returns the
// selector of the pods, or nil if that is not known.
func (r *reconciler) checkTarget(sks *v1.ServerlessService) (map[string]string, error) {
	selector := sks.Spec.Selector
	if sks.Spec.ScaleTargetRef == nil {
		sks.Status.MarkScalable()
		sks.Status.PodProfile = makePodProfile(sks, selector, &duckv1.PodTemplate{})
		return selector, nil
	}
	w, err := r.workloads.Get(sks.Namespace, sks.Spec.ScaleTargetRef)
	if err == nil {
		if len(selector) == 0 {
			selector = w.Selector()
		}
		sks.Status.PodProfile = makePodProfile(sks, selector, &w.Spec.Template)
		err = r.checkScalable(sks, w, selector)
	} else if sks.Status.PodProfile == nil {
		sks.Status.PodProfile = makePodProfile(sks, selector, &duckv1.PodTemplate{})
	}
	if len(selector) == 0 {
		selector = nil
	}

	// A discovery or a watch that fails usually works a moment later, so it is left to the work queue's quick retry.
	if problem.Ignore(err) != nil {
		sks.Status.MarkNotScalable(v1.ReasonTargetUnreadable, err.Error())
		return selector, err
	}
	if err == nil {
		sks.Status.MarkScalable()
	}
	return selector, report.Error(err, sks.Status.MarkNotScalable)
}

// checkScalable returns an error if something else sets the workload's replicas, or if there is no selector with which to
// list its pods.
func (r *reconciler) checkScalable(sks *v1.ServerlessService, w *workload.Workload, selector map[string]string) error {
	ref := sks.Spec.ScaleTargetRef
	object := func(reason, format string, args ...any) error {
		return &problem.Error{Reason: reason, Message: fmt.Sprintf("%s %q ", ref.Kind, ref.Name) + fmt.Sprintf(format, args...)}
	}
	key := workload.Key(sks.Namespace, ref.APIVersion, ref.Kind, ref.Name)
	for _, hpa := range r.hpas.Get(key) {
		if !labels.BelongsToFunction(sks) || !labels.BelongsToFunction(hpa) {
			return object(v1.ReasonTargetHasHPA, "is scaled by HorizontalPodAutoscaler %q; delete one or the other", hpa.Name)
		}
	}
	if fn := labels.Controller(w, &v1.Function{}); fn != nil {
		if owner := labels.Controller(sks, &v1.Function{}); owner != nil && owner.Name == fn.Name {
			return nil
		}
		return object(v1.ReasonTargetTaken, "belongs to Function %q", fn.Name)
	}
	if first := index.FirstUser(sks, r.byTarget.Get(key), isScaling); first.UID != sks.UID {
		return object(v1.ReasonTargetTaken, "is scaled by ServerlessService %q", first.Name)
	}
	if len(selector) == 0 {
		return object(v1.ReasonSelectorUnusable, "has no selector that a Service can use; set spec.selector")
	}
	return nil
}

// checkPods sets the PodsHealthy condition. The pods of a user's own workload are in none of Stoke's caches, so it reads
// one from the API server, and only while no pod is ready. A Function's pods are not read, because the Function
// reconciler reports their failures.
func (r *reconciler) checkPods(ctx context.Context, sks *v1.ServerlessService) error {
	if wait := r.unreachable.For(sks.UID, r.clock.Now()); wait > 0 && sks.Status.Pods > 0 {
		sks.Status.MarkPodsFailing(v1.ReasonUnreachable, fmt.Sprintf("the pods are ready, but take no connection from the gateways, or close it with no reply; "+
			"check the port and the protocol, and that the namespace's NetworkPolicies admit the namespace %s", system.Namespace()))
		return controller.NewRequeueAfter(wait)
	}
	sks.Status.MarkPodsHealthy()
	if labels.BelongsToFunction(sks) || sks.Status.Pods > 0 {
		return nil
	}
	for _, endpoint := range r.endpoints.Pods(sks) {
		if ptr.Deref(endpoint.Conditions.Terminating, false) {
			continue
		}
		pod, err := r.client.CoreV1().Pods(sks.Namespace).Get(ctx, endpoint.TargetRef.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("reading a pod that is not ready: %w", err)
		}
		// Only the message is shown, not the log. Stoke does not know this pod's Secrets, so it cannot redact them.
		if failure := podstatus.ObstacleOf(pod); failure != nil {
			sks.Status.MarkPodsFailing(failure.Reason, fmt.Sprintf("pod %q: %s", pod.Name, failure.Message))
		}
		return pace.ErrRetry
	}
	return nil
}

// isScaling reports whether a service has been found to be allowed to scale the workload that its current spec names.
func isScaling(sks *v1.ServerlessService) bool {
	return sks.Status.ObservedGeneration == sks.Generation && sks.Status.GetCondition(v1.ServerlessServiceConditionScalable).IsTrue()
}

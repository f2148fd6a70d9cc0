package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/kube/child"
)

const (
	pollInterval = 100 * time.Millisecond
	// cacheLag is how long the controller may take to hear of an object that has just been made.
	cacheLag = 5 * time.Second
	// slowStart is longer than most apps take to load, even in a pod that has to start first.
	slowStart = 15 * time.Second
)

var errTimeout = errors.New("timed out")

// transientReasons are the reasons for Ready=False that may mean only that the controller's caches are behind.
var transientReasons = []string{
	v1.ReasonEnvironmentMissing, v1.ReasonSecretMissing, v1.ReasonConfigMapMissing, v1.ReasonKeyMissing, v1.ReasonTargetMissing, v1.ReasonAPIError,
	// A route that has been renamed conflicts with itself until its old HTTPTrigger is gone.
	v1.ReasonRouteConflict,
}

type conditioned interface {
	child.Object
	duckv1.KRShaped
}

// AwaitFunction waits until the spec that was written is Ready, and returns the Function. If the rollout fails or takes
// longer than patience, the error says why. Each step of a gradual release gets that much time beyond its interval.
func (w Writer) AwaitFunction(ctx context.Context, written *v1.Function, patience time.Duration) (*v1.Function, error) {
	fn, err := await(ctx, w, w.Stoke.Functions(w.Namespace), written, patience)
	ready := v1.Readiness(fn)
	switch {
	case errors.Is(err, errTimeout):
		return nil, fmt.Errorf("%s is not ready after %s: %s; the rollout goes on, so see %s", fn.Name, patience, ready.Message, w.Scope.Command("stoke describe", fn.Name))
	case err != nil:
		return nil, err
	case ready.IsTrue():
		return fn, nil
	}
	if failure := LastFailure(fn); failure != nil && failure.Reason == ready.Reason {
		w.Progress.Block(failure.Log)
	}
	next := "mend that and deploy again, or see " + w.Scope.Command("stoke describe", fn.Name)
	if serving := fn.Status.ServingRevision; serving != "" && serving != fn.Status.LatestRevision {
		next = "the earlier code still serves, so mend that and deploy again, or run " + w.Scope.Command("stoke rollback", fn.Name)
	}
	if record := fn.Status.Rollout; record != nil && record.Failure != nil {
		return nil, fmt.Errorf("the new code of %s has been rolled back: %s; see why with %s, and deploy again",
			fn.Name, record.Failure.Message, w.Scope.Command("stoke logs", fn.Name, "--revision", record.To))
	}
	return nil, fmt.Errorf("%s is not ready: %s; %s", fn.Name, ready.Message, next)
}

// AwaitRoutes returns the routes of a function. It first waits until each route that deploy made, and that targets the
// function, is Ready.
func (w Writer) AwaitRoutes(ctx context.Context, fn *v1.Function, patience time.Duration) ([]v1.HTTPTrigger, error) {
	routes, err := w.RoutesOf(ctx, fn.Name)
	for i := range routes {
		if !isPartOf(&routes[i], fn.Name) || !kube.HasFunction(routes[i].Spec.Targets, fn.Name) {
			continue
		}
		route, err := await(ctx, w, w.Stoke.HTTPTriggers(w.Namespace), &routes[i], patience)
		if err != nil && !errors.Is(err, errTimeout) {
			return nil, err
		}
		if ready := v1.Readiness(route); !ready.IsTrue() {
			next := "give another --route, or --no-route"
			if IsDeclared(fn) {
				next = fmt.Sprintf("change the HTTPTrigger %s in stoke.yaml, or for this namespace alone in stoke.%s.yaml", routes[i].Name, w.Namespace)
			}
			return nil, fmt.Errorf("%s is ready, but its route is not: %s; %s", fn.Name, ready.Message, next)
		}
		routes[i] = *route
	}
	return routes, err
}

// await polls an object until it is Ready, has failed for good, or patience has passed. It returns the last state that it
// saw, even with an error.
func await[T conditioned](ctx context.Context, w Writer, client api[T], written T, patience time.Duration) (T, error) {
	obj, started, told := written, time.Now(), sets.New("")
	function := cmp.Or(written.GetLabels()[stoke.FunctionLabelKey], written.GetName())
	var share int32
	for {
		ready, waited := v1.Readiness(obj), time.Since(started)
		var news string
		var interval time.Duration
		if fn, ok := any(obj).(*v1.Function); ok {
			ready = w.readinessOf(ctx, fn, waited)
			if news, interval = stepProgress(fn); shareOf(fn) > share {
				share, started, waited = shareOf(fn), time.Now(), 0
			}
		}
		switch {
		case isReplaced(written, obj):
			return obj, fmt.Errorf("someone else has changed the %s %s meanwhile; see %s", kindOf(obj), obj.GetName(), w.Scope.Command("stoke history", function))
		case isFinal(ready, waited):
			return obj, nil
		case waited > patience+interval:
			return obj, errTimeout
		}
		if news = cmp.Or(news, w.progressOf(function, ready, waited)); !told.Has(news) {
			told.Insert(news)
			w.Progress.Printf("%s", news)
		}
		select {
		case <-ctx.Done():
			return obj, ctx.Err()
		case <-time.After(pollInterval + waited/100):
		}
		if now, err := client.Get(ctx, obj.GetName(), metav1.GetOptions{}); err == nil {
			obj = now
		} else if !utilnet.IsConnectionRefused(err) && !utilnet.IsProbableEOF(err) {
			return obj, err
		}
	}
}

// isReplaced reports whether someone else has changed what was written. A change of a Function's rollout alone, as by
// "stoke promote", still releases the same code.
func isReplaced(written, now conditioned) bool {
	if written.GetUID() != now.GetUID() {
		return true
	}
	if before, ok := written.(*v1.Function); ok {
		after := now.(*v1.Function).DeepCopy()
		after.Spec.Rollout = before.Spec.Rollout
		return before.Generation != after.Generation && !equality.Semantic.DeepEqual(before.Spec, after.Spec)
	}
	return written.GetGeneration() != now.GetGeneration()
}

// readinessOf is v1.Readiness, except that a failure which is known to be over leaves the outcome open.
func (w Writer) readinessOf(ctx context.Context, fn *v1.Function, waited time.Duration) *apis.Condition {
	switch ready, missing := v1.Readiness(fn), fn.Status.MissingInput; {
	case isRetryUnseen(fn):
		return &apis.Condition{Status: corev1.ConditionUnknown, Message: "the controller has not started the rollout again yet"}
	case waited > cacheLag && ready.IsFalse() && w.hasAppeared(ctx, missing):
		return &apis.Condition{Status: corev1.ConditionUnknown, Message: "the controller has not seen " + missing.Name + " yet"}
	default:
		return ready
	}
}

func shareOf(fn *v1.Function) int32 { return ptr.Deref(fn.Status.Rollout, v1.RolloutStatus{}).Percent }

// hasAppeared reports whether a Secret or ConfigMap that the status calls missing exists by now. A busy controller may be
// slow to notice it.
func (w Writer) hasAppeared(ctx context.Context, missing *v1.MissingInput) bool {
	switch {
	case missing == nil:
		return false
	case missing.Kind == "Secret":
		_, err := w.Kube.CoreV1().Secrets(w.Namespace).Get(ctx, missing.Name, metav1.GetOptions{})
		return err == nil
	default:
		_, err := w.Kube.CoreV1().ConfigMaps(w.Namespace).Get(ctx, missing.Name, metav1.GetOptions{})
		return err == nil
	}
}

func isFinal(ready *apis.Condition, waited time.Duration) bool {
	switch {
	case ready.Status != corev1.ConditionFalse:
		return ready.IsTrue()
	case ready.Reason == corev1.PodReasonUnschedulable:
		// The cluster may be adding a node.
		return false
	case slices.Contains(transientReasons, ready.Reason):
		return waited > cacheLag
	default:
		return true
	}
}

// progressOf returns the progress message for a state, or "" for a state that usually passes at once.
func (w Writer) progressOf(function string, ready *apis.Condition, waited time.Duration) string {
	switch {
	case ready.Reason == v1.ReasonEnvironmentNotReady:
		return "Waiting for the Environment's first warm pod"
	case (ready.Reason == v1.ReasonLoading || ready.Reason == v1.ReasonPending) && waited > slowStart:
		return "The code has not finished starting; to see what it is doing, run " + w.Scope.Command("stoke logs", function)
	case ready.Reason == v1.ReasonLoading || ready.Reason == v1.ReasonPending || ready.Reason == v1.ReasonRollingOut:
		return "Waiting for a pod to start with the code"
	case ready.Reason == v1.ReasonPromoting:
		return "Waiting for the new revision to replace the former one's pods"
	case waited > cacheLag:
		return "Waiting: " + ready.Message
	default:
		return ""
	}
}

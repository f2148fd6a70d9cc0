package serverlessservice

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func unscalable(reason, message string) rt.Edit {
	return rt.False(v1.ServerlessServiceConditionScalable, reason, message)
}

func target(kind, name string) rt.Edit {
	return rt.On(func(sks *v1.ServerlessService) {
		sks.Spec.ScaleTargetRef = &v1.ScaleTargetRef{APIVersion: "apps/v1", Kind: kind, Name: name}
	})
}

func hpa(kind, name string, edits ...rt.Edit) *autoscalingv2.HorizontalPodAutoscaler {
	return rt.With(&autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: rt.Meta("hpa", "cpu"), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: kind, Name: name},
	}}, edits...)
}

var noLabels = rt.On(func(sks *v1.ServerlessService) { sks.Status.PodProfile.Labels = nil })

func TestTarget(t *testing.T) {
	missing := unscalable("TargetMissing", `Deployment "wiki-app" does not exist`)
	hasHPA := unscalable("TargetHasHPA", `Deployment "wiki-app" is scaled by HorizontalPodAutoscaler "cpu"; delete one or the other`)
	noPrivate := rt.On(func(sks *v1.ServerlessService) { sks.Status.PrivateServiceName = "" })
	selector := rt.On(func(sks *v1.ServerlessService) { sks.Spec.Selector = map[string]string{"app": "wiki-app"} })
	byExpression := rt.With(app, rt.On(func(d *appsv1.Deployment) {
		d.Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "tier", Operator: metav1.LabelSelectorOpExists}}
	}))
	ofFunction := rt.OwnedBy(rt.Function("wiki"))
	rival := rt.Service("blog", target("Deployment", "wiki-app"))
	notScalable := func(kind, message string) rtesting.TableRow {
		return rtesting.TableRow{
			Name:              "a " + kind,
			Objects:           settled(wiki(target(kind, "x"))),
			WantStatusUpdates: rt.Updates(wiki(target(kind, "x"), unscalable("TargetNotScalable", message))),
			WantErr:           true,
			PostConditions:    rt.Requeued(pace.RetryInterval),
		}
	}

	rtesting.TableTest{{
		Name:        "a StatefulSet gives its selector",
		Objects:     settled(wiki(target("StatefulSet", "db")), app, rt.StatefulSet("db", 0)),
		WantUpdates: rt.Updates(private(rt.On(func(s *corev1.Service) { s.Spec.Selector["app"] = "db" }))),
	}, {
		Name:    "a selector needs no target",
		Objects: settled(wiki(selector, rt.On(func(sks *v1.ServerlessService) { sks.Spec.ScaleTargetRef = nil }))),
	}, {
		Name:              "a missing target gets an address, but no private Service",
		Objects:           rt.Objects{wiki(rt.NoStatus), gateways, rt.With(app, rt.In("other")), rt.StatefulSet("wiki-app", 0)},
		WantCreates:       rt.Objects{public(), proxied},
		WantStatusUpdates: rt.Updates(rt.With(wiki(noPrivate, missing), noLabels)),
	}, {
		Name:              "the target appears",
		Objects:           rt.Objects{wiki(noPrivate, missing), app, gateways, public(), proxied},
		WantCreates:       rt.Objects{private()},
		WantStatusUpdates: rt.Updates(wiki()),
	}, {
		Name:              "a target that goes leaves the private Service as it was",
		Objects:           settled(wiki()),
		WantStatusUpdates: rt.Updates(wiki(missing)),
	},
		notScalable("DaemonSet", "a DaemonSet cannot be scaled: it has no /scale subresource"),
		notScalable("Widget", `this cluster has no kind "Widget" in "apps/v1"`),
		notScalable("ReplicaSet", "Stoke may not read replicasets.apps; grant that with a ClusterRole like stoke-controller-podscalable"),
		{
			Name:              "a selector that no Service can have",
			Objects:           settled(wiki(), byExpression),
			WantStatusUpdates: rt.Updates(rt.With(wiki(unscalable("SelectorUnusable", `Deployment "wiki-app" has no selector that a Service can use; set spec.selector`)), noLabels)),
		}, {
			Name:              "spec.selector mends that",
			Objects:           settled(wiki(selector, unscalable("SelectorUnusable", "")), byExpression),
			WantStatusUpdates: rt.Updates(wiki(selector)),
		}, {
			Name:              "a workload with an HPA is refused",
			Objects:           settled(wiki(), app, hpa("Deployment", "wiki-app")),
			WantStatusUpdates: rt.Updates(wiki(hasHPA)),
		}, {
			Name:              "other workloads' HPAs are no matter",
			Objects:           settled(wiki(hasHPA), app, hpa("StatefulSet", "wiki-app"), hpa("Deployment", "wiki-app", rt.In("other"))),
			WantStatusUpdates: rt.Updates(wiki()),
		}, {
			Name:    "a Function may have its own HPA",
			Objects: settled(wiki(ofFunction), rt.With(app, ofFunction), hpa("Deployment", "wiki-app", ofFunction)),
		}, {
			Name:              "but not a stranger's",
			Objects:           settled(wiki(ofFunction), rt.With(app, ofFunction), hpa("Deployment", "wiki-app")),
			WantStatusUpdates: rt.Updates(wiki(ofFunction, hasHPA)),
		}, {
			Name:              "a Function's Deployment is not a user's to scale",
			Objects:           settled(wiki(), rt.With(app, ofFunction)),
			WantStatusUpdates: rt.Updates(wiki(unscalable("TargetTaken", `Deployment "wiki-app" belongs to Function "wiki"`))),
		}, {
			Name:              "of two services, the newer lets go",
			Objects:           settled(wiki(), app, rt.With(rival, rt.Older)),
			WantStatusUpdates: rt.Updates(wiki(unscalable("TargetTaken", `Deployment "wiki-app" is scaled by ServerlessService "blog"`))),
		}, {
			Name:    "an older service cannot be edited into taking a workload",
			Objects: settled(wiki(), app, rt.With(rival, rt.Older, func(sks rt.Object) { sks.SetGeneration(2) })),
		}, {
			Name:              "the rival has gone",
			Objects:           settled(wiki(unscalable("TargetTaken", "")), app),
			WantStatusUpdates: rt.Updates(wiki()),
		},
	}.Test(t, factory)
}

func TestPodHealth(t *testing.T) {
	pod := func(edits ...rt.Edit) *corev1.Pod {
		return rt.With(&corev1.Pod{ObjectMeta: rt.Meta("pod", "pod-1")}, edits...)
	}
	failing := func(reason, message string) rt.Edit {
		return rt.False(v1.ServerlessServiceConditionPodsHealthy, reason, `pod "pod-1": `+message)
	}
	waiting := privateSlice("a", 8080, notReady(pods(1, 1))...)
	rtesting.TableTest{{
		Name:           "a pod that is starting is looked at again",
		Objects:        settled(wiki(), app, waiting, pod()),
		WantErr:        true,
		PostConditions: rt.Requeued(pace.RetryInterval),
	}, {
		Name:              "an image cannot be pulled",
		Objects:           settled(wiki(), app, waiting, pod(rt.Unpullable)),
		WantStatusUpdates: rt.Updates(wiki(failing("ImagePullFailed", rt.PullMessage))),
		WantErr:           true,
	}, {
		Name:              "a crash is shown without its log",
		Objects:           settled(wiki(), app, waiting, pod(rt.Crashed("password=hunter2"))),
		WantStatusUpdates: rt.Updates(wiki(failing("Crashed", rt.CrashMessage))),
		WantErr:           true,
	}, {
		Name:              "one ready pod is enough",
		Objects:           settled(wiki(failing("Crashed", "")), app, waiting, pod(rt.Crashed("")), privateSlice("b", 8080, pods(2, 2)...)),
		WantStatusUpdates: rt.Updates(wiki(inForce(v1.ModeProxy, 1))),
	}, {
		Name:    "the pod has gone",
		Objects: settled(wiki(), app, waiting),
	}, {
		Name:    "a Function looks after its own",
		Objects: settled(wiki(rt.OwnedBy(rt.Function("wiki"))), app, waiting, pod(rt.Unpullable)),
	}}.Test(t, factory)
}

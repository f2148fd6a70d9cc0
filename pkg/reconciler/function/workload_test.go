package function

import (
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/kmeta"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/function/track"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

var (
	deployed  = rt.VersionOf(hello(rt.OnDeployment))
	contained = rt.VersionOf(hello(rt.OnContainer))
)

func announceKey(v rt.Version) *corev1.Secret {
	key := v.AnnounceKey.DeepCopy()
	key.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "hello"}}
	return key
}

func TestTicket(t *testing.T) {
	withSource := func(source v1.Source) (rt.Version, *corev1.Secret) {
		v := rt.VersionOf(hello(rt.OnDeployment, rt.On(func(fn *v1.Function) { fn.Spec.Source = source })))
		ticket := v.Ticket.DeepCopy()
		ticket.OwnerReferences = []metav1.OwnerReference{*kmeta.NewControllerRef(v.Function)}
		return v, ticket
	}
	sum := strings.Repeat("0", 64)
	stored, ticket := withSource(v1.Source{Stored: &v1.StoredSource{Digest: "sha256:" + sum}})
	archive, _ := withSource(v1.Source{Archive: &v1.ArchiveSource{URL: "https://example.com/a.zip", SHA256: sum}})
	quota := rt.Failing("create", "secrets", errors.New("quota"))

	rtesting.TableTest{{
		Name:        "it comes before the Deployment",
		Objects:     world(stored, nil, rt.Namespace),
		WantCreates: rt.Objects{ticket, stored.Deployment(0, 0)},
	}, {
		Name:    "steady state",
		Objects: world(stored, nil, rt.Namespace, ticket, stored.Deployment(0, 0)),
	}, {
		Name:         "code that has an origin serves without",
		Objects:      world(archive, nil, rt.Namespace),
		WithReactors: quota,
		WantCreates:  rt.Objects{ticket, archive.Deployment(0, 0)},
		WantEvents:   []string{"Warning SlowWake Each pod downloads the code from its origin without the agent's Secret: quota"},
	}}.Test(t, factory)
}

func TestDeployment(t *testing.T) {
	spec := func(edit func(*appsv1.DeploymentSpec)) rt.Edit {
		return rt.On(func(d *appsv1.Deployment) { edit(&d.Spec) })
	}
	restarted := spec(func(s *appsv1.DeploymentSpec) { s.Template.Annotations["kubectl.kubernetes.io/restartedAt"] = "noon" })
	refused := rt.On(func(d *appsv1.Deployment) {
		d.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "quota"}}
	})
	next := deployed.Then(hello(rt.OnDeployment, rt.NewCode))
	typo := contained.Then(hello(rt.OnContainer, rt.On(func(fn *v1.Function) { fn.Spec.Image = "typo" })))
	unpullable := was(rt.Recorded(typo.Failure("b", "ImagePullFailed", rt.PullMessage)), failed("ImagePullFailed", rt.PullMessage))

	rtesting.TableTest{{
		Name:              "first pass of the deployment executor",
		Objects:           rt.Objects{fn(deployed, rt.NoStatus), node},
		WantCreates:       rt.Objects{deployed.Stored, deployed.Code, deployed.Deployment(0, 1), created(deployed)},
		WantStatusUpdates: rt.Updates(fn(deployed, unproven, loading, newService)),
	}, {
		Name:              "first pass of the container executor",
		Objects:           rt.Objects{fn(contained, rt.NoStatus)},
		WantCreates:       rt.Objects{contained.Stored, contained.Deployment(0, 1), announceKey(contained), created(contained)},
		WantStatusUpdates: rt.Updates(fn(contained, unproven, loading, newService)),
	}, {
		Name:              "a ready pod ends the proof",
		Objects:           world(contained, was(unproven, loading), contained.Deployment(1, 1), contained.Serving("a"), announceKey(contained)),
		WantUpdates:       rt.Updates(contained.Deployment(1, 0)),
		WantStatusUpdates: rt.Updates(fn(contained, pods(1))),
	}, {
		Name:    "steady state, whatever the replicas and after a kubectl restart",
		Objects: world(deployed, nil, deployed.Code, deployed.Deployment(7, 0, restarted)),
	}, {
		Name:        "deleted children come back",
		Objects:     world(deployed, nil),
		WantCreates: rt.Objects{deployed.Code, deployed.Deployment(0, 0)},
	}, {
		Name:        "so does an image's key",
		Objects:     world(contained, nil, contained.Deployment(0, 0)),
		WantCreates: rt.Objects{announceKey(contained)},
	}, {
		Name:         "but it serves without",
		Objects:      world(contained, nil, contained.Deployment(0, 0)),
		WithReactors: rt.Failing("create", "secrets", errors.New("quota")),
		WantCreates:  rt.Objects{announceKey(contained)},
		WantEvents:   []string{"Warning SlowWake A wake takes about half a second longer without the agent's Secret: quota"},
	}, {
		Name:        "an edit is repaired, all but the replicas",
		Objects:     world(contained, nil, contained.Deployment(3, 0, spec(func(s *appsv1.DeploymentSpec) { s.Paused, s.Template.Spec.Containers[0].Image = true, "x" })), announceKey(contained)),
		WantUpdates: rt.Updates(contained.Deployment(3, 0)),
	}, {
		Name:              "a stranger's Deployment is neither changed nor scaled",
		Objects:           world(contained, nil, rt.Deployment("hello", 1), announceKey(contained)),
		WantCreates:       rt.Objects{contained.Deployment(0, 0)},
		WantUpdates:       rt.Updates(rt.ServiceOf(contained.Function, rt.On(func(sks *v1.ServerlessService) { sks.Spec.ScaleTargetRef = nil }))),
		WantStatusUpdates: rt.Updates(fn(contained, notServing, failed("NameTaken", nameTaken("Deployment")))),
		WantErr:           true,
	}, {
		Name:              "a quota refuses its pods",
		Objects:           world(contained, nil, contained.Deployment(1, 0, refused), announceKey(contained)),
		WantStatusUpdates: rt.Updates(fn(contained, failed("APIError", "creating a pod: quota"))),
		WantErr:           true,
	}, {
		Name:        "old code stays while a pod mounts it",
		Objects:     world(next, was(pods(1), rollingOut), deployed.Stored, deployed.Code, deployed.Deployment(1, 0), deployed.Serving("a")),
		WantCreates: rt.Objects{next.Code},
		WantUpdates: rt.Updates(next.Deployment(1, 1)),
	}, {
		Name:        "and then goes",
		Objects:     world(next, was(proven(next)), deployed.Code, next.Code, next.Deployment(0, 0)),
		WantDeletes: rt.Deletes(deployed.Code),
	}, {
		Name:              "a bad image falls back to the last good one",
		Objects:           world(typo, was(loading), contained.Stored, typo.Deployment(1, 1), typo.Serving("b", rt.Unpullable), announceKey(contained)),
		WantUpdates:       rt.Updates(contained.Deployment(1, 0)),
		WantStatusUpdates: rt.Updates(fn(typo, unpullable...)),
		WantEvents:        doesNotStart(typo, "ImagePullFailed", rt.PullMessage),
		WantErr:           true,
		PostConditions:    rt.Requeued(plan.RetryInterval),
	}, {
		Name:          "and is tried again later",
		Objects:       world(typo, unpullable, contained.Stored, contained.Deployment(1, 0), announceKey(contained)),
		OtherTestData: rt.Before(func(w *rt.World) { w.Clock.Step(plan.RetryInterval) }),
		WantUpdates:   rt.Updates(typo.Deployment(1, 1)),
	}}.Test(t, factory)
}

func TestHPA(t *testing.T) {
	v := rt.VersionOf(hello(rt.OnContainer, scaling(v1.Scaling{MinPods: 1, TargetCPUPercent: new(int32(70))})))
	hpa := executor.MakeHPA(track.Main(v.Function), config.Default().Limits(&v.Function.Spec.TrafficSpec))
	serve := rt.ServiceOf(v.Function, rt.ServeMode)
	rtesting.TableTest{{
		Name:        "targetCPUPercent gives an HPA, and Serve",
		Objects:     world(v, nil, v.Deployment(1, 0), announceKey(contained)),
		WantCreates: rt.Objects{hpa},
		WantUpdates: rt.Updates(serve),
	}, {
		Name:        "an edit is repaired",
		Objects:     rt.Objects{fn(v), v.Stored, announceKey(v), serve, v.Deployment(1, 0), rt.With(hpa, rt.On(func(h *autoscalingv2.HorizontalPodAutoscaler) { h.Spec.MaxReplicas = 1 }))},
		WantUpdates: rt.Updates(hpa),
	}, {
		Name:        "it goes with the field",
		Objects:     world(contained, nil, v.Deployment(1, 0), hpa, announceKey(contained)),
		WantDeletes: rt.Deletes(hpa),
	}, {
		Name:    "a stranger's does not",
		Objects: world(contained, nil, v.Deployment(1, 0), rt.With(hpa, rt.Foreign), announceKey(contained)),
	}}.Test(t, factory)
}

func TestExecutorChange(t *testing.T) {
	toPool, toContainer := deployed.Then(hello()), pooled.Then(hello(rt.OnContainer))
	scaled := rt.ServiceOf(deployed.Function)
	rtesting.TableTest{{
		Name:        "from the pool, a Deployment is made and becomes the target",
		Objects:     rt.Objects{fn(toContainer, loading), node, pooled.Stored, toContainer.Stored, rt.ServiceOf(hello())},
		WantCreates: rt.Objects{toContainer.Deployment(0, 1), announceKey(toContainer)},
		WantUpdates: rt.Updates(scaled),
	}, {
		Name:    "to the pool, the Deployment stays until the pool is proven, even at zero",
		Objects: rt.Objects{fn(toPool, loading), node, deployed.Stored, toPool.Stored, scaled, deployed.Code, deployed.Deployment(0, 0)},
	}, {
		Name:    "and until the scaler has emptied it",
		Objects: rt.Objects{fn(toPool, proven(toPool)), node, toPool.Stored, scaled, deployed.Code, deployed.Deployment(2, 0)},
	}, {
		Name:        "then nothing of it is left",
		Objects:     rt.Objects{fn(toPool, proven(toPool)), node, toPool.Stored, scaled, deployed.Code, deployed.Deployment(0, 0)},
		WantDeletes: rt.Deletes(deployed.Deployment(0, 0), deployed.Code),
		WantUpdates: rt.Updates(rt.ServiceOf(hello())),
	}}.Test(t, factory)
}

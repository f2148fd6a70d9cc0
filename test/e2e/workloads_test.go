//go:build e2e

package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

func TestWorkloadsSleepAndWake(t *testing.T) {
	t.Parallel()
	const idleTimeout = time.Second
	for kind, makeApp := range map[string]func(image string) cluster.Object{
		"Deployment":  func(image string) cluster.Object { return build.Deployment("app", 1, image) },
		"StatefulSet": func(image string) cluster.Object { return build.StatefulSet("app", 1, image) },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := sandbox.New(t)
			app := makeApp(s.AppImage())
			sks := build.Sleeper("sleeper", kind, app.GetName(), v1.Duration(idleTimeout.String()))
			s.Deploy(app, sks)
			service := s.Service(sks.Name)
			awaitSleep(s, app, sks)
			s.AwaitReply(service.Get("/show"), call.OK(""))

			// The scaler hears of the last call late, so its deadline lies somewhere in this range.
			for offset := -100 * time.Millisecond; offset <= 600*time.Millisecond; offset += 100 * time.Millisecond {
				time.Sleep(idleTimeout + offset)
				if reply := service.Post("/?stream&ms=200", "order").Do(t.Context()); !reply.Succeeded() {
					t.Errorf("%v from the deadline, the reply is %v", offset, reply)
				}
			}

			awaitSleep(s, app, sks)
			s.Delete(sks)
			awaitRelease(s, app)
		})
	}
}

func TestHostsBelongToTheServiceThatUsedThemFirst(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	host := s.Host("wiki")
	first, second := build.Sleeper("first", "Deployment", "first-app", ""), build.Sleeper("second", "Deployment", "second-app", "")
	first.Spec.Hosts, second.Spec.Hosts = []string{host}, []string{host}
	s.Deploy(build.Deployment("first-app", 0, s.AppImage()), build.Deployment("second-app", 0, s.AppImage()), first)
	request := s.Service(first.Name)
	request.Host = s.Host("unlisted")
	s.AwaitReply(request, call.Refused(http.StatusNotFound, "unknown-host"))
	s.Expect(s.Gateway(host), noRoute)

	request.Host = host
	s.Create(second)
	s.AwaitFailure(second, "HostTaken", first.Name)
	if got := reportOf(s, request.Do(t.Context())); !strings.HasPrefix(got.Pod, "first-app-") || got.Host != host {
		t.Errorf("The report is %+v, want one from first-app, of the host %s", got, host)
	}

	s.Update(first, func() { first.Spec.Hosts = nil })
	s.AwaitReady(second)
}

func TestMissingAndUnscalableTargetsAreExplained(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	sks := build.Sleeper("sleeper", "DaemonSet", "app", "")
	s.Create(sks)
	s.AwaitFailure(sks, "TargetNotScalable", "DaemonSet")
	s.Update(sks, func() { sks.Spec.ScaleTargetRef.Kind = "Contraption" })
	s.AwaitFailure(sks, "TargetNotScalable", "Contraption")
	s.Update(sks, func() { sks.Spec.ScaleTargetRef.Kind = "Deployment" })
	s.AwaitFailure(sks, "TargetMissing", `Deployment "app"`)

	s.Create(build.Deployment("app", 0, s.AppImage()))
	s.Expect(s.Route(sks).Get("/show"), call.OK(""))
}

func TestWhatIsInTheWayIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	for reason, obstacle := range map[string]cluster.Object{
		"NameTaken": &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "sleeper"},
			Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "app"}, Ports: []corev1.ServicePort{{Port: 8080}}},
		},
		"TargetHasHPA": &autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Name: "theirs"},
			Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
				ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "app"},
				MaxReplicas:    3,
			},
		},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			s := sandbox.New(t)
			app, obstacle := build.Deployment("app", 1, s.AppImage()), obstacle.DeepCopyObject().(cluster.Object)
			sks := build.Sleeper("sleeper", "Deployment", app.Name, "1s")
			s.Create(obstacle, app, sks)
			before := []any{usersPart(s, app), usersPart(s, obstacle)}
			s.AwaitFailure(sks, reason, strconv.Quote(obstacle.GetName()))

			// A later service with a longer idle timeout shows that the scaler has had its chance.
			clockApp, clock := build.Deployment("clock-app", 1, s.AppImage()), build.Sleeper("clock", "Deployment", "clock-app", "2s")
			s.Deploy(clockApp, clock)
			awaitSleep(s, clockApp, clock)
			if diff := cmp.Diff(before, []any{usersPart(s, app), usersPart(s, obstacle)}); diff != "" {
				t.Errorf("The user's objects changed (-before +after):\n%s", diff)
			}

			s.Delete(obstacle)
			s.AwaitReady(sks)
			awaitSleep(s, app, sks)
			s.Expect(s.Route(sks).Get("/show"), call.OK(""))
		})
	}
}

func TestCrashingWorkloadIsExplainedAndCanBeFixed(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	app, sks := build.Deployment("app", 0, s.AppImage(), crashingCommand...), build.Sleeper("sleeper", "Deployment", "app", "")
	sks.Spec.StartTimeout = "5s"
	// With no probe, the pod is Ready for the moment before it crashes, and a gateway may hear of that.
	app.Spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}}, PeriodSeconds: 1,
	}
	s.Deploy(app, sks)
	request := s.Route(sks).Get("/show")
	expectNoStart(t, request)
	s.AwaitFailure(sks, v1.ReasonCrashed, "exited with code 3")

	s.Update(app, func() { app.Spec.Template.Spec.Containers[0].Command = nil })
	s.AwaitReady(sks)
	s.AwaitReply(request, call.OK(""))
}

// awaitSleep waits until a workload from the package build is marked as put to sleep, and has no pod.
func awaitSleep(s *sandbox.Sandbox, app cluster.Object, by *v1.ServerlessService) {
	s.AwaitState(app, by.Name, func() any { return app.GetLabels()[stoke.ScaledByLabelKey] })
	s.AwaitPods(cluster.OfApp(app.GetName()), 0)
}

func awaitRelease(s *sandbox.Sandbox, app cluster.Object) {
	s.AwaitState(app, "", func() any { return app.GetLabels()[stoke.ScaledByLabelKey] })
	s.AwaitPods(cluster.OfApp(app.GetName()), 1)
}

// usersPart reads what Kubernetes' own controllers do not change of an object.
func usersPart(s *sandbox.Sandbox, obj cluster.Object) []any {
	s.Refresh(obj)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	s.Must(err)
	return []any{obj.GetUID(), obj.GetLabels(), obj.GetOwnerReferences(), fields["spec"]}
}

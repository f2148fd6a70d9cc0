//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// fissionReport is a reply of test/images/fission.
type fissionReport struct {
	Loaded       fissionLoad
	Target, Host string
	Header       http.Header
	Files        map[string]string
}

type fissionLoad struct {
	Entrypoint, Name, Namespace, UID string
	Code                             map[string]string
}

// fissionEnvironment has an image that takes only loads of the given version.
func fissionEnvironment(s *sandbox.Sandbox, loads string, executor v1.Executor) *v1.Environment {
	image, err := cluster.FissionImage()
	s.Must(err)
	env := build.Environment(v1.RuntimeFission, map[v1.Executor]int32{v1.ExecutorPool: 1}[executor])
	env.Spec.Image, env.Spec.Fission.Env = image, []corev1.EnvVar{{Name: "LOADS", Value: loads}}
	return env
}

func fissionReportOf(t *testing.T, s *sandbox.Sandbox, request call.Request) (r fissionReport) {
	t.Helper()
	s.Decode(request.Do(t.Context()), &r)
	return r
}

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestFissionImage(t *testing.T) {
	t.Parallel()
	for _, executor := range codeExecutors {
		t.Run(string(executor), func(t *testing.T) {
			t.Parallel()
			s := sandbox.New(t)
			code := build.ConfigMap("code", nil)
			code.BinaryData = map[string][]byte{"code.zip": zipOf(s, fstest.MapFS{"src/hello.py": {Data: []byte("code")}})}
			fn := build.Function("hello", v1.RuntimeFission, build.FromConfigMap(code.Name))
			fn.Spec.Executor, fn.Spec.Handler = executor, "src.hello.main"
			fn.Spec.Secrets, fn.Spec.ConfigMaps = []v1.Mount{{Name: "db"}}, []v1.Mount{{Name: "flags", MountPath: "/configs/own"}}
			// Any other function of a fixed size would be called past the gateways.
			fn.Spec.Scaling = v1.Scaling{MinPods: 1, MaxPods: new(int32(1))}
			s.Deploy(code, build.Secret("db", map[string]string{"user": "ada"}), build.ConfigMap("flags", map[string]string{"mode": "on"}),
				fissionEnvironment(s, "v2", executor), fn)
			request, pod := s.Route(fn), s.AwaitPods(cluster.OfFunction(fn.Name), 1)[0]

			got := fissionReportOf(t, s, request.Get("/?event=start&event=end&files=/secrets/*/*/user&files=/configs/*/mode&files=/etc/podinfo/n*"))
			expectEqual(t, "The load", fissionLoad{"src.hello.main", fn.Name, s.Namespace, string(fn.UID), map[string]string{"/userfunc/deployarchive/src/hello.py": "code"}}, got.Loaded)
			expectEqual(t, "Files", map[string]string{
				"/secrets/" + s.Namespace + "/db/user": "ada", "/configs/own/mode": "on", "/etc/podinfo/name": pod.Name, "/etc/podinfo/namespace": s.Namespace,
			}, got.Files)
			expectEqual(t, "Host", net.JoinHostPort(pod.Status.PodIP, "8888"), got.Host)

			names := slices.Collect(maps.Values(fissionReportOf(t, s, request.Get("/?files=/proc/[0-9]*/comm")).Files))
			expectEqual(t, fmt.Sprintf("Whether the agent is among the processes %q", names), true, slices.Contains(names, "agent\n"))
			expectEqual(t, "What the image can read of the agent's key", map[string]string{}, fissionReportOf(t, s, request.Get("/?files=/proc/[0-9]*/root/identity/seed")).Files)

			checkFissionRoutes(t, s, fn)

			// Whatever comes after a crash is loaded before it is called.
			s.Expect(request.Post("/?exit", "once"), call.Refused(http.StatusBadGateway, "connection-failed"))
			for range 5 {
				expectEqual(t, "The load after a crash", got.Loaded, fissionReportOf(t, s, request).Loaded)
			}
			expectEqual(t, "Whether the pod is the same", executor == v1.ExecutorDeployment, s.AwaitPods(cluster.OfFunction(fn.Name), 1)[0].UID == pod.UID)

			s.Update(fn, func() { fn.Spec.Source = build.IndexJS("broken") })
			s.AwaitFailure(fn, v1.ReasonLoadFailed, "answered 500 to POST /v2/specialize: syntax error in /userfunc/deployarchive")
			expectEqual(t, "The load that still serves", got.Loaded, fissionReportOf(t, s, request).Loaded)
		})
	}
}

func checkFissionRoutes(t *testing.T, s *sandbox.Sandbox, fn *v1.Function) {
	public, internal := s.Gateway(s.Host("routes")), s.Service(fn.Name)
	s.Deploy(
		build.Trigger("path", v1.HTTPTriggerSpec{Host: public.Host, Path: "/users/{name}", Targets: build.To(fn.Name)}),
		build.Trigger("prefix", v1.HTTPTriggerSpec{Host: public.Host, Prefix: "/api", StripPrefix: true, Targets: build.To(fn.Name)}))
	refused := call.Refused(http.StatusForbidden, "load-path")
	s.AwaitAtEveryGateway(public.Post("/api/v2/specialize", "{}"), refused)
	s.Expect(public.Post("/api/V2//specialize/", "{}"), refused)
	s.AwaitReply(internal.Post("/v2/specialize", "{}"), refused)
	s.Expect(internal.Post("/a/../v2%2Fspecialize", "{}"), refused)

	expectEqual(t, "The path below a prefix", "/a?b", fissionReportOf(t, s, public.Get("/api/a?b")).Target)
	got := fissionReportOf(t, s, public.Get("/users/Ada%20L?b").WithHeader("X-Fission-Request-ID", "mine"))
	expectEqual(t, "The path of a whole match", "/?b", got.Target)
	for name, want := range map[string]string{
		"X-Fission-Function-Name": fn.Name, "X-Fission-Function-Namespace": s.Namespace, "X-Fission-Function-Uid": string(fn.UID),
		"X-Fission-Function-ResourceVersion": "1", "X-Fission-Full-Url": "/users/Ada%20L?b", "X-Fission-Params-Name": "Ada L",
		"X-Fission-Request-ID": "mine", "X-Forwarded-Host": public.Host, "Forwarded": "host=" + public.Host + ";",
	} {
		expectEqual(t, name, want, got.Header.Get(name))
	}
}

func TestFissionImageOfVersionOne(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	env, fn := fissionEnvironment(s, "v1", v1.ExecutorPool), build.Function("hello", v1.RuntimeFission, build.IndexJS("code"))
	s.Create(env, fn)
	s.AwaitFailure(fn, v1.ReasonLoadFailed, "check the Environment's fission.version")

	s.Update(env, func() { env.Spec.Fission.Version = 1 })
	s.AwaitReady(fn)
	expectEqual(t, "The load", fissionLoad{Code: map[string]string{"/userfunc/user": "code"}}, fissionReportOf(t, s, s.Route(fn)).Loaded)

	s.Update(fn, func() { fn.Spec.Env = []corev1.EnvVar{{Name: "A", Value: "b"}} })
	s.AwaitFailure(fn, v1.ReasonVariablesUnsupported, "use the deployment executor")
}

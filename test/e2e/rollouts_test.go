//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

func TestRolloutsAndEvictionsFailNoCall(t *testing.T) {
	onExecutors(t, allExecutors, func(t *testing.T, s *sandbox.Sandbox, fn *v1.Function) {
		secret := build.Secret("db", map[string]string{"PASSWORD": "swordfish"})
		fn.Spec.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}}}}
		fn.Spec.Secrets = []v1.Mount{{Name: secret.Name}}
		s.Deploy(secret, fn)
		request, selector := s.Route(fn), cluster.OfFunction(fn.Name)
		load := s.StartLoad(request.Post("/?stream&ms=300", "order"), 3)

		s.Update(secret, func() { secret.Data["PASSWORD"] = []byte("marlin") })
		s.AwaitAtEveryGateway(request.Get("/show?env=PASSWORD&file=/secrets/db/PASSWORD"), call.OK("marlin marlin"))
		s.Await("an event that names the Secret", func() error {
			if events := s.MustKubectl("get", "events", "--field-selector", "reason=Refresh"); !strings.Contains(events, `Secret "db"`) {
				return errors.New(events)
			}
			return nil
		})

		s.Update(fn, func() { runFirst(fn, `process.env.RELEASE = "second";`, "export RELEASE=second") })
		s.AwaitReady(fn)
		s.AwaitAtEveryGateway(request.Get("/show?env=RELEASE"), call.OK("second"))

		evicted := s.AwaitPods(selector, 1)[0]
		long, err := request.Get("/?stream&ms=4000").Open(t.Context())
		s.Must(err)
		defer long.Body.Close()
		s.Must(s.Cluster.Kube.CoreV1().Pods(s.Namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: s.Named(evicted.Name)}))
		var got report
		if err := json.NewDecoder(long.Body).Decode(&got); err != nil || got.Pod != evicted.Name {
			t.Errorf("The long call ended with %+v and %v, want the report of %s", got, err, evicted.Name)
		}
		s.AwaitGone(&evicted)
		s.ExpectNoFailure(load)
	})
}

func TestBadCodeLeavesADeploymentOnItsLastGoodRevision(t *testing.T) {
	onExecutors(t, ownPodExecutors, func(_ *testing.T, s *sandbox.Sandbox, fn *v1.Function) {
		reason := map[v1.Executor]string{v1.ExecutorDeployment: v1.ReasonLoadFailed, v1.ExecutorContainer: v1.ReasonCrashed}[fn.Spec.Executor]
		breakWith := func(cause string) {
			s.Update(fn, func() {
				runFirst(fn, fmt.Sprintf("throw new Error(%q);", cause), fmt.Sprintf("echo %s; exit 3", cause))
			})
			s.AwaitFailure(fn, reason, cause)
		}
		fn.Spec.Scaling.IdleTimeout = "2s"
		s.Deploy(fn)
		request, good := s.Route(fn).Get("/show"), fn.Status.LatestRevision

		load := s.StartLoad(request, 2)
		breakWith("broken while busy")
		s.AwaitState(fn, good, func() any { return fn.Status.ServingRevision })
		s.AwaitPods(cluster.OfFunction(fn.Name), 1)
		s.ExpectNoFailure(load)

		s.AwaitPods(cluster.OfFunction(fn.Name), 0)
		breakWith("broken while asleep")
		s.Expect(request, call.OK(""))
		s.AwaitFailure(fn, reason, "broken while asleep")
	})
}

func TestContainerThatCannotStartIsExplainedAndCanBeFixed(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		reason, detail string
		damage         func(*v1.Function)
	}{
		{"ImagePullFailed", "no-such-tag", func(fn *v1.Function) {
			repository, _, _ := strings.Cut(fn.Spec.Image, "@")
			fn.Spec.Image = repository + ":no-such-tag"
		}},
		{v1.ReasonCrashed, "no database", func(fn *v1.Function) { fn.Spec.Command = crashingCommand }},
	} {
		t.Run(test.reason, func(t *testing.T) {
			t.Parallel()
			s := sandbox.New(t)
			fn := build.Container("faulty", s.AppImage())
			test.damage(fn)
			s.Create(fn)
			request := s.Route(fn).Get("/show")
			s.Expect(request, call.Refused(http.StatusServiceUnavailable, "cannot-start"))
			s.AwaitFailure(fn, test.reason, test.detail)

			s.Update(fn, func() { runAppOn(s, fn, v1.ExecutorContainer) })
			s.AwaitReady(fn)
			s.Expect(request, call.OK(""))
		})
	}
}

var crashingCommand = []string{"sh", "-c", "echo no database; exit 3"}

// runFirst gives the app new code to start with, in the language of its executor.
func runFirst(fn *v1.Function, javaScript, shell string) {
	if fn.Spec.Executor == v1.ExecutorContainer {
		fn.Spec.Command = []string{"sh", "-c", shell + "; exec /ko-app/app"}
	} else {
		fn.Spec.Source.Inline["index.js"] = javaScript + nodeApp
	}
}

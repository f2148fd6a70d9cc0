//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

// The tests in this file change Stoke's own settings, so they must not call t.Parallel.

func TestSettingsTakeEffectWithNoRestart(t *testing.T) {
	s := sandbox.New(t)
	image, err := s.Cluster.RuntimeImage(t.Context(), v1.RuntimeNode)
	s.Must(err)
	fn := build.Node("forwarded", `export default (req) => req.headers["x-forwarded-proto"];`)
	s.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	request, before := s.Route(fn).WithHeader("X-Forwarded-Proto", "https"), systemProcesses(t, s)
	s.Expect(request, call.OK("http"))
	load := s.StartLoad(request, 2)

	setting(t, s, "config-network").set("trusted-proxies", "0.0.0.0/0")
	s.AwaitAtEveryGateway(request, call.OK("https"))

	setting(t, s, "config-observability").set("access-log", "enabled")
	s.Await("a line of the access log", func() error {
		logs := s.MustKubectl("logs", "--namespace", cluster.SystemNamespace, "--selector", cluster.OfComponent("gateway"))
		if !strings.Contains(logs, fmt.Sprintf(`"namespace":%q,"service":%q`, s.Namespace, fn.Name)) {
			return errors.New("none")
		}
		return nil
	})

	renamed := strings.TrimSuffix(image, ":latest")
	setting(t, s, "config-runtimes").set("node-image", renamed)
	s.Await("a pod of the new image", func() error {
		if pod := s.AwaitPods(cluster.OfFunction(fn.Name), 1)[0]; functionContainer(&pod.Spec).Image != renamed {
			return fmt.Errorf("%s has the old one", pod.Name)
		}
		return nil
	})

	since := metav1.Now()
	setting(t, s, "config-logging").set("loglevel.controller", "debug")
	s.Await("a debug line", func() error {
		logs := s.MustKubectl("logs", "--namespace", cluster.SystemNamespace, "--selector", cluster.OfComponent("controller"),
			"--tail", "-1", "--since-time", since.Format("2006-01-02T15:04:05Z07:00"))
		if !strings.Contains(logs, `"severity":"DEBUG"`) {
			return errors.New("none")
		}
		return nil
	})

	// Work in a namespace that is new to Stoke must disturb nothing either.
	fresh, secret, other := sandbox.New(t), build.Secret("db", nil), build.Node("newcomer", says("new"))
	other.Spec.Secrets = []v1.Mount{{Name: secret.Name}}
	fresh.Deploy(build.Environment(v1.RuntimeNode, 1), secret, other)
	fresh.Expect(fresh.Route(other), call.OK("new"))

	s.ExpectNoFailure(load)
	if diff := cmp.Diff(before, systemProcesses(t, s)); diff != "" {
		t.Errorf("Stoke's pods and their restarts (-before +after):\n%s", diff)
	}
}

func TestRestartKeepsGoodSettingsAndMissesNoEdit(t *testing.T) {
	s := sandbox.New(t)
	secret := build.Secret("db", map[string]string{"password": "first"})
	reader, bystander := &v1.Function{ObjectMeta: s.Named("reader")}, build.Node("bystander", says("fine"))
	runAppOn(s, reader, v1.ExecutorPool)
	reader.Spec.Secrets = []v1.Mount{{Name: secret.Name}}
	readers, bystanders := s.WatchPods(cluster.OfFunction(reader.Name)), s.WatchPods(cluster.OfFunction(bystander.Name))
	s.Deploy(build.Environment(v1.RuntimeNode, 2), secret, reader, bystander)
	request := s.Route(reader).Get("/show?file=/secrets/db/password")
	restoreControllersAfter(t, s)

	autoscaler := setting(t, s, "config-autoscaler")
	autoscaler.set("max-pods", "7")
	s.AwaitState(autoscaler.ConfigMap, true, func() any { return strings.Contains(autoscaler.Annotations["stoke.dev/last-good"], `"7"`) })
	autoscaler.smuggle("max-pods", "many")
	setting(t, s, "config-logging").smuggle("loglevel.webhook", "loud")
	setting(t, s, "config-leader-election").smuggle("renew-deadline", "1h")

	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", 0))
	s.Update(secret, func() { secret.Data["password"] = []byte("second") })
	t.Cleanup(func() { s.Must(s.Cluster.ScaleComponent(context.WithoutCancel(t.Context()), "webhook", 2)) })
	s.Must(s.Cluster.ScaleComponent(t.Context(), "webhook", 0))
	s.Create(build.ConfigMap("written-with-no-webhook", nil))
	s.Must(s.Cluster.ScaleComponent(t.Context(), "webhook", 2))
	s.Must(s.Cluster.ScaleComponent(t.Context(), "controller", cluster.Replicas))

	s.AwaitAtEveryGateway(request, call.OK("second"))
	newcomer := build.Cold(build.Node("newcomer", says("new")))
	s.Deploy(newcomer)
	sks := &v1.ServerlessService{ObjectMeta: s.Named(newcomer.Name)}
	s.AwaitState(sks, int32(7), func() any { return sks.Status.Limits.MaxPods })
	s.AwaitPods(cluster.OfFunction(reader.Name), 1)
	s.Must(errors.Join(expectPodCount(readers, 2), expectPodCount(bystanders, 1)))
}

func TestOnlyAllowedNamespacesAreServed(t *testing.T) {
	allowed, other := sandbox.New(t), sandbox.New(t)
	welcome, env, fn := build.Node("welcome", says("in")), build.Environment(v1.RuntimeNode, 1), build.Node("outsider", says("out"))
	allowed.Deploy(build.Environment(v1.RuntimeNode, 1), welcome)
	// Of a fixed size, its Service lists its own pods.
	fn.Spec.Scaling = v1.Scaling{MinPods: 1, MaxPods: new(int32(1))}
	other.Deploy(env, fn)
	load, request := allowed.StartLoad(allowed.Route(welcome), 1), other.Route(fn)

	namespaces := setting(t, allowed, "config-namespaces")
	namespaces.set("allowed", "default, "+allowed.Namespace)
	for _, obj := range []cluster.Conditioned{env, fn, &v1.ServerlessService{ObjectMeta: other.Named(fn.Name)}, &v1.HTTPTrigger{ObjectMeta: other.Named(fn.Name)}} {
		other.AwaitFailure(obj, "NamespaceNotAllowed", other.Namespace)
	}
	other.AwaitAtEveryGateway(request, call.Refused(http.StatusNotFound, "no-route"))
	other.AwaitPods("", 0)
	if listed := other.MustKubectl("get", "endpointslices", "--selector", "stoke.dev/role=public", "--output", "name"); listed != "" {
		t.Errorf("The function's Service still has %s", listed)
	}

	namespaces.set("allowed", "")
	other.AwaitReady(fn)
	other.AwaitAtEveryGateway(request, call.OK("out"))
	allowed.ExpectNoFailure(load)
}

func TestNarrowInstall(t *testing.T) {
	granted, denied := sandbox.New(t), sandbox.New(t)
	grant := func(s *sandbox.Sandbox) {
		s.MustKubectl("create", "rolebinding", "stoke", "--clusterrole", "stoke-controller-namespaced", "--serviceaccount", "stoke-system:controller")
	}
	bindings := granted.Cluster.Kube.RbacV1().ClusterRoleBindings()
	everywhere, err := bindings.Get(t.Context(), "stoke-controller-all-namespaces", metav1.GetOptions{})
	granted.Must(err)
	granted.Must(bindings.Delete(t.Context(), everywhere.Name, metav1.DeleteOptions{}))
	t.Cleanup(func() {
		restored := &rbacv1.ClusterRoleBinding{RoleRef: everywhere.RoleRef, Subjects: everywhere.Subjects}
		restored.Name, restored.Labels, restored.Annotations = everywhere.Name, everywhere.Labels, everywhere.Annotations
		_, err := bindings.Create(context.WithoutCancel(t.Context()), restored, metav1.CreateOptions{})
		granted.Must(err)
	})
	grant(granted)
	denied.Await("the right to read Secrets to go", func() error {
		answer, _ := denied.Kubectl("", "auth", "can-i", "get", "secrets", "--as", "system:serviceaccount:stoke-system:controller")
		if answer != "no\n" {
			return errors.New(answer)
		}
		return nil
	})

	app := func(s *sandbox.Sandbox, executor v1.Executor) (*v1.Environment, *v1.Function, *corev1.Secret) {
		env, fn, secret := build.Environment(v1.RuntimeNode, 1), &v1.Function{ObjectMeta: s.Named("app")}, build.Secret("db", map[string]string{"password": "first"})
		runAppOn(s, fn, executor)
		fn.Spec.Secrets = []v1.Mount{{Name: secret.Name}}
		s.Create(env, secret, fn)
		return env, fn, secret
	}
	const password = "/show?file=/secrets/db/password"
	stuckEnv, stuck, _ := app(denied, v1.ExecutorDeployment)
	denied.AwaitFailure(stuckEnv, "Forbidden", "stoke-controller-namespaced")
	denied.AwaitFailure(stuck, "Forbidden", "stoke-controller-namespaced")

	_, fn, secret := app(granted, v1.ExecutorPool)
	granted.AwaitReady(fn)
	request := granted.Route(fn).Get(password)
	granted.Update(secret, func() { secret.Data["password"] = []byte("second") })
	granted.AwaitAtEveryGateway(request, call.OK("second"))

	grant(denied)
	denied.AwaitReady(stuck)
	denied.Expect(denied.Route(stuck).Get(password), call.OK("first"))
}

// settings fails the test on an error, and is restored when it ends.
type settings struct {
	*cluster.Settings
	t *testing.T
	s *sandbox.Sandbox
}

func setting(t *testing.T, s *sandbox.Sandbox, name string) settings {
	changed, err := s.Cluster.Settings(t.Context(), name)
	s.Must(err)
	t.Cleanup(func() { s.Must(changed.Restore(t.Context())) })
	return settings{changed, t, s}
}

func (c settings) set(key, value string) { c.s.Must(c.Set(c.t.Context(), key, value)) }

// smuggle gets a value past the webhook, which judges only ConfigMaps with Stoke's label.
func (c settings) smuggle(key, value string) {
	c.s.Update(c.ConfigMap, func() { c.Labels = nil })
	c.set(key, value)
}

// systemProcesses returns how often each of Stoke's own pods has restarted.
func systemProcesses(t *testing.T, s *sandbox.Sandbox) map[string]int32 {
	pods, err := s.Cluster.Pods(t.Context(), cluster.SystemNamespace, "")
	s.Must(err)
	restarts := map[string]int32{}
	for _, pod := range cluster.Ready(pods) {
		restarts[pod.Name] = pod.Status.ContainerStatuses[0].RestartCount
	}
	return restarts
}

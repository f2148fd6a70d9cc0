//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

func TestHostAccessAndPrivilegeAreRefused(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	env, fn := build.Environment(v1.RuntimeNode, 0), build.Cold(build.Container("node", s.AppImage()))
	s.Create(env, fn)
	api := s.Cluster.Kube.Discovery().RESTClient()
	for kind, spec := range map[string]string{"Environment": "runtime: node", "Function": "image: app"} {
		collection := fmt.Sprintf("/apis/stoke.dev/v1/namespaces/%s/%ss", s.Namespace, strings.ToLower(kind))
		// An apply creates "new" and updates "node". Strict is how kubectl asks.
		apply := func(name, pod string) error {
			manifest := fmt.Sprintf("{apiVersion: stoke.dev/v1, kind: %s, metadata: {name: %s}, spec: {%s, pod: {%s}}}", kind, name, spec, pod)
			return api.Patch("application/apply-patch+yaml").AbsPath(collection, name).Body([]byte(manifest)).
				Param("fieldManager", "test").Param("force", "true").Param("dryRun", "All").Param("fieldValidation", "Strict").Do(t.Context()).Error()
		}
		for _, name := range []string{"new", "node"} {
			s.Must(apply(name, "labels: {harmless: label}"))
			for pod, want := range map[string]string{
				"hostNetwork: true":                   "hostNetwork",
				"hostPID: true":                       "hostPID",
				"hostIPC: true":                       "hostIPC",
				"nodeName: node":                      "nodeName",
				"securityContext: {privileged: true}": "securityContext",
				"containers: [{name: function, ports: [{hostPort: 80}]}]":                                                       "containers",
				"volumes: [{name: a, hostPath: {path: /data}}]":                                                                 "hostPath",
				"annotations: {container.apparmor.security.beta.kubernetes.io/function: unconfined}":                            "reserved",
				"volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: a}}]}}]":                                "serviceAccountName",
				"volumes: [{name: a, emptyDir: {}}], volumeMounts: [{name: a, mountPath: /a, mountPropagation: Bidirectional}]": "mountPropagation",
			} {
				if err := apply(name, pod); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s %q with %s got %v, want a refusal that mentions %s", kind, name, pod, err, want)
				}
			}
		}
	}
}

// Every other test shows that the pods do run in these namespaces.
func TestNamespacesEnforceTheRestrictedLevel(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	for _, namespace := range []string{cluster.SystemNamespace, s.Namespace} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
		_, err := s.Cluster.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil || !strings.Contains(err.Error(), `violates PodSecurity "restricted`) {
			t.Errorf("A pod with no security context got %v in %s, want a refusal", err, namespace)
		}
	}
}

func TestPodHoldsOnlyWhatItsFunctionNames(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	const password, tokenFile = "only-for-its-pods", "/var/run/secrets/kubernetes.io/serviceaccount/token"
	named, account := build.Secret("named", map[string]string{"password": password}), &corev1.ServiceAccount{ObjectMeta: s.Named("robot")}
	s.Deploy(named, build.Secret("other", map[string]string{"password": "another's"}), account, build.Environment(v1.RuntimeNode, 1))
	functions := map[string]*v1.Function{}
	add := func(name string, executor v1.Executor, edit func(*v1.FunctionSpec)) {
		functions[name] = &v1.Function{ObjectMeta: s.Named(name)}
		runAppOn(s, functions[name], executor)
		edit(&functions[name].Spec)
		s.Create(functions[name])
	}
	for _, executor := range allExecutors {
		add(string(executor), executor, func(spec *v1.FunctionSpec) { spec.Secrets = []v1.Mount{{Name: named.Name}} })
	}
	add("robot", v1.ExecutorContainer, func(spec *v1.FunctionSpec) { spec.Pod.ServiceAccountName = account.Name })

	for name, fn := range functions {
		s.AwaitReady(fn)
		request, hasAccount := s.Route(fn), name == account.Name
		for file, isThere := range map[string]bool{"/secrets/named/password": !hasAccount, tokenFile: hasAccount, "/secrets/other/password": false, "/identity/seed": false} {
			want := map[bool]int{true: http.StatusOK, false: http.StatusInternalServerError}[isThere]
			if reply := request.Get("/show?file=" + file).Do(t.Context()); reply.Status != want {
				t.Errorf("Reading %s in %s got %d and %v, want %d", file, name, reply.Status, reply.Err, want)
			}
		}
	}
	expectUnmentioned(s, password)

	// This one puts the value in its error, and so in its own log.
	careless := build.Node("careless", `import { readFileSync } from "node:fs"; throw new Error("denied for " + readFileSync("/secrets/named/password"));`)
	careless.Spec.Secrets = []v1.Mount{{Name: named.Name}}
	s.Create(careless)
	s.AwaitFailure(careless, v1.ReasonLoadFailed, "denied for")
	expectNoneOf(s, writtenByStoke(s), password)
}

func TestPoolServesOnlyItsOwnNamespace(t *testing.T) {
	t.Parallel()
	rich, poor := sandbox.New(t), sandbox.New(t)
	rich.Deploy(build.Environment(v1.RuntimeNode, 1))
	warm := rich.AwaitPods(cluster.InPool("node"), 1)[0]

	// A quota keeps this pool of the same name empty.
	poor.MustKubectl("create", "quota", "none", "--hard", "pods=0")
	quota := &corev1.ResourceQuota{ObjectMeta: poor.Named("none")}
	poor.AwaitState(quota, 1, func() any { return len(quota.Status.Hard) })
	fn := build.Cold(build.Node("hello", `export default () => process.env.HOSTNAME;`))
	fn.Spec.StartTimeout = "1s"
	poor.Create(build.Environment(v1.RuntimeNode, 1), fn)
	if reply := poor.Route(fn).Do(t.Context()); reply.Status != http.StatusServiceUnavailable {
		t.Errorf("The call got %v, want a 503", reply)
	}

	// A pod takes one claim in its life.
	own := build.Cold(build.Node(fn.Name, fn.Spec.Source.Inline["index.js"]))
	rich.Deploy(own)
	rich.Expect(rich.Route(own), call.OK(warm.Name))
}

func TestFunctionWithOnlyATimeTriggerIsNotPublic(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	fn := build.Container("private", s.AppImage())
	s.Deploy(fn, build.TimeTrigger("nightly", fn.Name, "@daily"))
	s.AwaitReply(s.Service(fn.Name).Get("/show"), call.OK(""))
	for _, host := range []string{"", fn.Name, fn.Name + "." + s.Namespace, fn.Status.URL.Host} {
		for _, path := range []string{"/show", "/nightly", "/" + fn.Name, "/health", "/readiness", "/metrics", "/debug/pprof/"} {
			s.Expect(s.Gateway(host).Get(path), noRoute)
		}
	}
}

// The API server counts watches for the whole cluster, so this must not call t.Parallel. TestNarrowInstall
// shows that none spans all namespaces.
func TestSecretsAreWatchedOnlyWhereThereAreFunctions(t *testing.T) {
	s := sandbox.New(t)
	gauge := regexp.MustCompile(`(?m)^apiserver_longrunning_requests\{.*resource="secrets",scope="namespace".*verb="WATCH".*\} (\d+)$`)
	watches := func() (count int) {
		metrics, err := s.Cluster.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
		s.Must(err)
		if match := gauge.FindSubmatch(metrics); match != nil {
			count, err = strconv.Atoi(string(match[1]))
			s.Must(err)
		}
		return count
	}
	awaitWatches := func(what string, isRight func(count int) bool) {
		s.Await(what, func() error {
			if count := watches(); !isRight(count) {
				return fmt.Errorf("%d watches", count)
			}
			return nil
		})
	}
	// While the functions of earlier tests go, the count falls by itself.
	s.Await("those functions to go", func() error {
		if left := s.MustKubectl("get", "functions.stoke.dev", "--all-namespaces"); strings.Contains(left, "\ne2e-") {
			return errors.New(left)
		}
		return nil
	})
	s.Deploy(build.Secret("db", nil), build.Environment(v1.RuntimeNode, 0))
	before := watches()

	fn := build.Cold(build.Container("reader", s.AppImage()))
	fn.Spec.Secrets = []v1.Mount{{Name: "db"}}
	s.Deploy(fn)
	awaitWatches("a watch that the Secret alone did not start", func(count int) bool { return count > before })
	s.Delete(fn)
	awaitWatches("the watch to end with the function", func(count int) bool { return count == before })
}

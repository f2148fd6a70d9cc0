package logcollector

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"
	rtesting "knative.dev/pkg/reconciler/testing"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/testutil"
)

const key = "ns/a"

var (
	started = rt.On(func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: stoke.FunctionContainerName, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	})
	starting = rt.VersionOf(rt.Function("hello")).Serving("a")
	serving  = rt.With(starting, started)
	warm     = rt.With(serving, rt.On(func(pod *corev1.Pod) { pod.Labels = map[string]string{labels.RoleKey: labels.RoleWarm} }))
)

// recorder notes what it is told, and calls onCollect if that is set.
type recorder struct {
	calls     []string
	onCollect func()
}

func (r *recorder) Collect(namespace storage.Namespace, pod *corev1.Pod) error {
	if r.calls = append(r.calls, "collect "+namespace.UID+" "+pod.Name); r.onCollect != nil {
		r.onCollect()
	}
	return nil
}
func (r *recorder) Finish(key types.NamespacedName)       { r.calls = append(r.calls, "finish "+key.Name) }
func (r *recorder) Stop(key types.NamespacedName)         { r.calls = append(r.calls, "stop "+key.Name) }
func (*recorder) StopAll(func(types.NamespacedName) bool) {}

func TestReconcile(t *testing.T) {
	var told *recorder
	var settings *config.Config
	tells := func(want ...string) []func(*testing.T, *rtesting.TableRow) {
		return rt.After(func(w *rt.World) { testutil.Check(w, "Calls", want, told.calls) })
	}
	collect := "collect " + string(rt.Namespace.UID) + " a"
	demote := func(w *rt.World) { w.Reconciler.(*reconciler).Demote(pkgreconciler.UniversalBucket()) }

	rtesting.TableTest{{
		Name:           "a function's pod is collected",
		Objects:        rt.Objects{rt.Namespace, serving},
		PostConditions: tells(collect),
	}, {
		Name:           "so is one that has crashed",
		Objects:        rt.Objects{rt.Namespace, rt.With(serving, rt.Crashed("boom"))},
		PostConditions: tells(collect),
	}, {
		Name:           "but not before its container has started",
		Objects:        rt.Objects{rt.Namespace, starting},
		PostConditions: tells(),
	}, {
		Name:           "nor a pod of the pool",
		Objects:        rt.Objects{rt.Namespace, warm},
		PostConditions: tells("stop a"),
	}, {
		Name:           "nor in a namespace that is not allowed",
		Objects:        rt.Objects{rt.Namespace, serving},
		OtherTestData:  rt.Before(func(*rt.World) { settings.AllowedNamespaces = []string{"other"} }),
		PostConditions: tells("stop a"),
	}, {
		Name:           "nor if no logs are kept",
		Objects:        rt.Objects{rt.Namespace, serving},
		OtherTestData:  rt.Before(func(*rt.World) { settings.Store.LogBytes = 0 }),
		PostConditions: tells("stop a"),
	}, {
		Name:           "a deleted pod is finished",
		Objects:        rt.Objects{rt.Namespace},
		PostConditions: tells("finish a"),
	}, {
		Name:           "a namespace that the cache lacks is waited for",
		Objects:        rt.Objects{serving},
		WantErr:        true,
		PostConditions: tells(),
	}, {
		Name:           "a standby does nothing",
		Objects:        rt.Objects{rt.Namespace, serving},
		OtherTestData:  rt.Before(demote),
		WantErr:        true,
		PostConditions: tells(),
	}, {
		Name:           "a demotion during the pass leaves no job",
		Objects:        rt.Objects{rt.Namespace, serving},
		OtherTestData:  rt.Before(func(w *rt.World) { told.onCollect = func() { demote(w) } }),
		PostConditions: tells(collect, "stop a"),
	}}.Test(t, rt.Factory(key, func(w *rt.World) controller.Reconciler {
		told, settings = &recorder{}, config.Default()
		return &reconciler{
			collector:  told,
			config:     func() *config.Config { return settings },
			pods:       corev1listers.NewPodLister(w.Indexer(&corev1.Pod{})),
			namespaces: corev1listers.NewNamespaceLister(w.Indexer(&corev1.Namespace{})),
		}
	}))
}

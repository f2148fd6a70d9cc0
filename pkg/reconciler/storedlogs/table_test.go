package storedlogs

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corev1listers "k8s.io/client-go/listers/core/v1"
	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"
	"knative.dev/pkg/controller"
	rtesting "knative.dev/pkg/reconciler/testing"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/podlog"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/storage/storagetest"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

// unit is the size of each line. The namespace "large" has 20, and "small" has 3.
const unit = 100_000

func TestReconcile(t *testing.T) {
	namespaceOf := func(name string) *corev1.Namespace {
		return rt.With(rt.Namespace, rt.On(func(n *corev1.Namespace) { n.Name, n.UID = name, types.UID(name+"-uid") }))
	}
	large, small := namespaceOf("large"), namespaceOf("small")
	var nats *storagetest.NATS
	given := func(installation identity.PublicKey, then func(*rt.World)) map[string]any {
		return rt.Before(func(w *rt.World) {
			for name, count := range map[string]int{"large": 20, "small": 3} {
				log := testutil.Must(nats.Store(installation).NewLogWriter(storage.Namespace{Name: name, UID: name + "-uid"}, logapi.Source{Function: "f", PodUID: "p"}))
				for n := range count {
					testutil.Must(log.Append(w.Ctx, []podlog.Line{{Time: time.Unix(int64(n), 0), Text: strings.Repeat("x", unit)}}))
				}
			}
			then(w)
		})
	}
	with := func(edit func(*config.StoreSettings)) map[string]any {
		return given("ours", func(*rt.World) { nats.Configure(edit) })
	}
	asItIs := func(*rt.World) {}
	left := func(want map[string]int64) []func(*testing.T, *rtesting.TableRow) {
		return append(rt.Requeued(sweepInterval), rt.After(func(w *rt.World) {
			got := map[string]int64{}
			for _, owner := range testutil.Must(nats.Store("ours").LogOwners(w.Ctx)) {
				got[owner.Name] = owner.Bytes / unit
			}
			testutil.Check(w, "Lines", want, got)
		})...)
	}
	all := map[string]int64{"large": 20, "small": 3}

	table := rtesting.TableTest{{
		Name:           "logs within the limits stay",
		Objects:        rt.Objects{large, small},
		OtherTestData:  given("ours", asItIs),
		PostConditions: left(all),
	}, {
		Name:           "a lower log-bytes trims",
		Objects:        rt.Objects{large, small},
		OtherTestData:  with(func(s *config.StoreSettings) { s.LogBytes = 10 * unit }),
		PostConditions: left(map[string]int64{"large": 8, "small": 3}),
	}, {
		Name:           "total-log-bytes takes from the largest",
		Objects:        rt.Objects{large, small},
		OtherTestData:  with(func(s *config.StoreSettings) { s.TotalLogBytes = 10 * unit }),
		PostConditions: left(map[string]int64{"large": 5, "small": 3}),
	}, {
		Name:           "zero removes all",
		Objects:        rt.Objects{large, small},
		OtherTestData:  with(func(s *config.StoreSettings) { s.LogBytes = 0 }),
		PostConditions: left(map[string]int64{}),
	}, {
		Name:           "the logs of a namespace that was deleted, or made again, go",
		Objects:        rt.Objects{rt.With(small, rt.On(func(n *corev1.Namespace) { n.UID = "another" }))},
		OtherTestData:  given("ours", asItIs),
		PostConditions: left(map[string]int64{}),
	}, {
		Name:           "but not if only the cache lacks it",
		OtherTestData:  given("ours", func(w *rt.World) { utilruntime.Must(kubeclient.Get(w.Ctx).Tracker().Add(small)) }),
		PostConditions: left(map[string]int64{"small": 3}),
	}, {
		Name:           "another cluster's are left alone",
		OtherTestData:  given("theirs", func(*rt.World) { nats.Configure(func(s *config.StoreSettings) { s.LogBytes = 0 }) }),
		PostConditions: left(all),
	}, {
		Name:           "a store that is down is tried again",
		OtherTestData:  rt.Before(func(*rt.World) { nats.Servers[0].Shutdown() }),
		PostConditions: rt.Requeued(sweepInterval),
	}}
	for i := range table {
		table[i].WantErr = true // Each pass asks to be run again.
	}
	table.Test(t, rt.Factory("ns/stored-logs", func(w *rt.World) controller.Reconciler {
		nats = storagetest.Start(w.T, 1, nil)
		return &reconciler{
			kube: kubeclient.Get(w.Ctx), store: nats.Store("ours"),
			namespaces: corev1listers.NewNamespaceLister(w.Indexer(&corev1.Namespace{})),
		}
	}))
}

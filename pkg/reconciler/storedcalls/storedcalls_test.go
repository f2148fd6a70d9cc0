package storedcalls

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corev1listers "k8s.io/client-go/listers/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"
	"knative.dev/pkg/controller"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/storage/storagetest"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

func TestReconcile(t *testing.T) {
	team := storage.Namespace{Name: "team", UID: "team-uid"}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", UID: "team-uid"}}
	service := &v1.ServerlessService{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "idle"}}
	abandoned := callapi.Ref{Function: "idle", ID: callapi.NewID()}

	var nats *storagetest.NATS
	given := func(installation identity.PublicKey, then func(*rt.World)) map[string]any {
		return rt.Before(func(w *rt.World) {
			calls := nats.Store(installation).Calls(team)
			for function, state := range map[string]callapi.State{"waiting": callapi.Queued, "idle": callapi.Succeeded} {
				utilruntime.Must(calls.Create(w.Ctx, &callapi.Call{Ref: callapi.Ref{Function: function, ID: callapi.NewID()}, State: state}))
			}
			utilruntime.Must(calls.PutChunk(w.Ctx, abandoned, "upload", 0, nil))
			then(w)
		})
	}
	asItIs := func(*rt.World) {}
	// left takes the functions that have consumers, followed by the upload if that is still there.
	left := func(want ...string) []func(*testing.T, *rtesting.TableRow) {
		return append(rt.Requeued(sweepInterval), rt.After(func(w *rt.World) {
			calls := storage.CallView{Calls: nats.Store("ours").Calls(team), HasPods: func(string) bool { return false }}
			got := slices.Sorted(maps.Keys(testutil.Must(calls.Counts(w.Ctx))))
			if _, err := calls.GetChunk(w.Ctx, abandoned, "upload", 0); err == nil {
				got = append(got, "upload")
			}
			testutil.Check(w, "What is left", want, got)
		})...)
	}

	table := rtesting.TableTest{{
		Name:           "an abandoned upload goes, and the calls of a missing function stay",
		Objects:        rt.Objects{namespace, service},
		OtherTestData:  given("ours", asItIs),
		PostConditions: left("idle", "waiting"),
	}, {
		Name:           "a function that is gone and has no backlog is forgotten",
		Objects:        rt.Objects{namespace},
		OtherTestData:  given("ours", asItIs),
		PostConditions: left("waiting"),
	}, {
		Name:           "the calls of a namespace that was deleted, or made again, go",
		Objects:        rt.Objects{rt.With(namespace, rt.On(func(n *corev1.Namespace) { n.UID = "another" }))},
		OtherTestData:  given("ours", asItIs),
		PostConditions: left(),
	}, {
		Name:           "but not if only the cache lacks it",
		OtherTestData:  given("ours", func(w *rt.World) { utilruntime.Must(kubeclient.Get(w.Ctx).Tracker().Add(namespace)) }),
		PostConditions: left("idle", "waiting", "upload"),
	}, {
		Name:           "another cluster's are left alone",
		OtherTestData:  given("theirs", asItIs),
		PostConditions: left("idle", "waiting", "upload"),
	}, {
		Name:           "a store that is down is tried again",
		OtherTestData:  rt.Before(func(*rt.World) { nats.Servers[0].Shutdown() }),
		PostConditions: rt.Requeued(sweepInterval),
	}}
	for i := range table {
		table[i].WantErr = true // Each pass asks to be run again.
	}
	table.Test(t, rt.Factory("ns/stored-calls", func(w *rt.World) controller.Reconciler {
		nats = storagetest.Start(w.T, 1, nil)
		return &reconciler{
			kube: kubeclient.Get(w.Ctx), store: nats.Store("ours"), clock: clocktesting.NewFakePassiveClock(time.Now().Add(2 * time.Hour)),
			namespaces: corev1listers.NewNamespaceLister(w.Indexer(&corev1.Namespace{})),
			services:   listers.NewServerlessServiceLister(w.Indexer(&v1.ServerlessService{})),
		}
	}))
}

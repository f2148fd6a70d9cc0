package logcollector

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"
	rtesting "knative.dev/pkg/reconciler/testing"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestWiring(t *testing.T) {
	rt.WiringTest{
		Objects: rt.Objects{rt.Namespace, serving},
		Rows: []rt.WiringRow{
			{Name: "a pod that is deleted", Delete: serving, Want: []string{key}},
			{Name: "a pod that begins to terminate", Update: rt.With(serving, rt.Terminating), Want: []string{key}},
			{Name: "a pod that crashes", Update: rt.With(serving, rt.Crashed("boom")), Want: []string{key}},
			{Name: "a failed load", Update: rt.With(serving, rt.Label(labels.RoleKey, labels.RoleFailed)), Want: []string{key}},
			{Name: "another change", Update: rt.With(serving, rt.Label("a", "b"))},
			{Name: "config-store", Config: rt.Config(config.StoreName, "log-bytes", "0"), Want: []string{key}},
			{Name: "config-namespaces", Config: rt.Config(config.NamespacesName, "allowed", "other"), Want: []string{key}},
		},
	}.Test(t, NewController)
	rt.WiringTest{
		Objects: rt.Objects{rt.Namespace, warm},
		Rows: []rt.WiringRow{
			{Name: "a warm pod that is handed over", Update: serving, Want: []string{key}},
			{Name: "a warm pod that is deleted", Delete: warm},
		},
	}.Test(t, NewController)
}

// oneNamespace is a bucket that has a namespace's key, and none of its pods' own keys.
type oneNamespace string

func (b oneNamespace) Name() string { return string(b) }
func (b oneNamespace) Has(key types.NamespacedName) bool {
	return key == types.NamespacedName{Name: string(b)}
}

func TestANamespacesLeaderLeadsItsPods(t *testing.T) {
	row := &rtesting.TableRow{Objects: rt.Objects{serving, rt.With(serving, rt.In("other"))}}
	rt.Factory(key, func(w *rt.World) controller.Reconciler {
		lanes := rt.Controller(NewController)(w).(*pace.Lanes)
		var enqueued []string
		testutil.CheckError(t, lanes.Leader().Promote(oneNamespace("ns"), func(bucket pkgreconciler.Bucket, key types.NamespacedName) {
			if bucket.Has(key) && lanes.IsLeaderFor(key) {
				enqueued = append(enqueued, key.String())
			}
		}), "")
		testutil.Check(t, "Keys", []string{key}, enqueued)
		return lanes
	})(t, row)
}

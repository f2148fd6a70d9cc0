package scaler

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	clientgotesting "k8s.io/client-go/testing"
	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"
	pkgreconciler "knative.dev/pkg/reconciler"
	rtesting "knative.dev/pkg/reconciler/testing"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/internal/scaling/pool"
)

func TestDemotion(t *testing.T) {
	secret := rt.Secret("hunter2")
	v := rt.VersionOf(hello(rt.UsesSecret), secret)
	demote := func(w *rt.World) { w.Reconciler.(harness).Demote(pkgreconciler.UniversalBucket()) }
	remembers := func(services int, claims int32) []func(*testing.T, *rtesting.TableRow) {
		return rt.After(func(w *rt.World) {
			r := w.Reconciler.(harness).r
			facts, err := r.resolveFacts(config.Default().ToContext(w.Ctx), v.Track(), rt.ServiceOf(v.Function).Status.Limits)
			if err != nil {
				w.Fatal("resolveFacts() =", err)
			}
			if keys, size := r.autoscaler.Keys(), r.pool.Set(&pool.Spec{Track: v.Track(), Facts: facts}).Size(); len(keys) != services || size.Pods != claims {
				w.Errorf("The services are %v, with %d claims waiting; want %d and %d", keys, size.Pods, services, claims)
			}
		})
	}

	rtesting.TableTest{{
		Name:           "a leader's claims wait for the pool",
		Objects:        world(v, secret),
		WantErr:        true,
		PostConditions: remembers(1, 3),
	}, {
		Name:           "a demotion ends them",
		Objects:        world(v, secret),
		OtherTestData:  rt.Before(func(w *rt.World) { w.Pass(key, 0); demote(w) }),
		WantErr:        true,
		PostConditions: remembers(0, 0),
	}, {
		Name:    "and those of a pass that outlives it",
		Objects: world(v, secret),
		OtherTestData: rt.Before(func(w *rt.World) {
			kubeclient.Get(w.Ctx).PrependReactor("get", "secrets", func(clientgotesting.Action) (bool, runtime.Object, error) {
				if w.Reconciler.(harness).IsLeaderFor(index.KeyOf(v.Function)) {
					demote(w)
				}
				return false, nil, nil
			})
		}),
		WantErr:        true,
		PostConditions: remembers(0, 0),
	}}.Test(t, factory(25))
}

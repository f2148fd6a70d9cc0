package function

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	metadatafake "k8s.io/client-go/metadata/fake"
	clientgotesting "k8s.io/client-go/testing"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/controller"
	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/function/references"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func TestSecretsAreNotWatchedInANamespaceThatIsNotAllowed(t *testing.T) {
	secret := rt.Secret("hunter2")
	v := rt.VersionOf(hello(rt.UsesSecret), secret)
	metadata, secrets := metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme()), watch.NewRaceFreeFake()
	metadata.PrependWatchReactor("secrets", clientgotesting.DefaultWatchReactor(secrets, nil))
	await := func(w *rt.World, what string, holds func() bool) {
		if wait.PollUntilContextTimeout(w.Ctx, time.Millisecond, wait.ForeverTestTimeout, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
			w.Fatal("Gave up waiting until", what)
		}
	}

	rtesting.TableTest{{
		Name:    "the watch ends with the next pass",
		Objects: world(v, nil, secret),
		OtherTestData: rt.Before(func(w *rt.World) {
			w.Pass(key, 0)
			await(w, "the Secrets are listed and watched", func() bool { return len(metadata.Actions()) == 2 })
			w.Watcher.OnChange(rt.Config(config.NamespacesName, "allowed", "other"))
		}),
		WantStatusUpdates: rt.Updates(fn(v, notServing, failed(v1.ReasonNamespaceNotAllowed, `the namespace "ns" is not among those allowed in config-namespaces`))),
		PostConditions:    rt.After(func(w *rt.World) { await(w, "the watch has ended", secrets.IsStopped) }),
	}}.Test(t, rt.Factory(key, func(w *rt.World) controller.Reconciler {
		w.Ctx = references.WithCache(w.Ctx, references.NewCache(w.Ctx, kubeclient.Get(w.Ctx), metadata))
		return rt.Controller(NewController)(w)
	}))
}

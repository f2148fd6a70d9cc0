// Package storedcalls removes from the store what async calls have left behind, and the calls of deleted namespaces. The calls
// themselves are run by the gateways.
package storedcalls

import (
	"context"

	"k8s.io/utils/clock"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	namespaceinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/namespace"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"

	sksinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/serverlessservice"
	"stoke.dev/stoke/pkg/internal/storage/sweeper"
)

// NewController returns a controller whose one pass sweeps the whole store.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	namespaces := namespaceinformer.Get(ctx)
	r := &reconciler{kube: kubeclient.Get(ctx), namespaces: namespaces.Lister(), services: sksinformer.Get(ctx).Lister(), clock: clock.RealClock{}}
	impl, store := sweeper.NewController(ctx, watcher, sweeper.Options{
		Data: "calls", Reconciler: r, Leadership: &r.LeaderAwareFuncs, Namespaces: namespaces.Informer(), Kube: r.kube,
	})
	r.store = store
	return impl
}

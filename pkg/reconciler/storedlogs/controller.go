// Package storedlogs holds the logs in the store to the limits of config-store, and removes those of deleted namespaces.
package storedlogs

import (
	"context"

	kubeclient "knative.dev/pkg/client/injection/kube/client"
	namespaceinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/namespace"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"

	"stoke.dev/stoke/pkg/internal/storage/sweeper"
)

// NewController returns a controller whose one pass sweeps the whole store.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	namespaces := namespaceinformer.Get(ctx)
	r := &reconciler{kube: kubeclient.Get(ctx), namespaces: namespaces.Lister()}
	impl, store := sweeper.NewController(ctx, watcher, sweeper.Options{
		Data: "logs", Reconciler: r, Leadership: &r.LeaderAwareFuncs, Namespaces: namespaces.Informer(), Kube: r.kube,
	})
	r.store = store
	return impl
}

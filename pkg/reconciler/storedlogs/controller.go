// Package storedlogs holds the logs in the store to the limits of config-store, and removes those of deleted namespaces.
package storedlogs

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	namespaceinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/namespace"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

// NewController returns a controller with a single key, because total-log-bytes is shared out among all the namespaces.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	namespaces := namespaceinformer.Get(ctx)
	key := types.NamespacedName{Namespace: system.Namespace(), Name: "stored-logs"}

	r := &reconciler{kube: kubeclient.Get(ctx), namespaces: namespaces.Lister()}
	r.PromoteFunc = func(bucket pkgreconciler.Bucket, enqueue func(pkgreconciler.Bucket, types.NamespacedName)) error {
		enqueue(bucket, key)
		return nil
	}
	impl := controller.NewContext(ctx, r, controller.ControllerOptions{WorkQueueName: "storedlogs", Logger: logging.FromContext(ctx).Named("storedlogs")})
	configs := config.Watch(ctx, watcher, func() { impl.EnqueueKey(key) }, config.StoreName)
	r.settings = func() config.StoreSettings { return configs.Load().Store }
	r.store = storage.New(storage.Options{Settings: r.settings, Secrets: r.kube.CoreV1().Secrets(system.Namespace()), Keys: keys.FromContext(ctx).AsGateway})

	index.Watch(namespaces.Informer(), cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { impl.EnqueueKey(key) }})
	return impl
}

// Package storedcalls removes from the store what async calls have left behind, and the calls of deleted namespaces. The calls
// themselves are run by the gateways.
package storedcalls

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	namespaceinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/namespace"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"

	sksinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/serverlessservice"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

// NewController returns a controller with a single key, because only the store knows which namespaces have calls.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	namespaces := namespaceinformer.Get(ctx)
	key := types.NamespacedName{Namespace: system.Namespace(), Name: "stored-calls"}

	r := &reconciler{kube: kubeclient.Get(ctx), namespaces: namespaces.Lister(), services: sksinformer.Get(ctx).Lister(), clock: clock.RealClock{}}
	r.PromoteFunc = func(bucket pkgreconciler.Bucket, enqueue func(pkgreconciler.Bucket, types.NamespacedName)) error {
		enqueue(bucket, key)
		return nil
	}
	impl := controller.NewContext(ctx, r, controller.ControllerOptions{WorkQueueName: "storedcalls", Logger: logging.FromContext(ctx).Named("storedcalls")})
	configs := config.Watch(ctx, watcher, func() { impl.EnqueueKey(key) }, config.StoreName)
	r.store = storage.New(storage.Options{
		Settings: func() config.StoreSettings { return configs.Load().Store },
		Secrets:  r.kube.CoreV1().Secrets(system.Namespace()),
		Keys:     keys.FromContext(ctx).AsGateway,
	})

	index.Watch(namespaces.Informer(), cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { impl.EnqueueKey(key) }})
	return impl
}

// Package storedcode removes code from the store when no Function or revision refers to it, or when its namespace has
// been deleted.
package storedcode

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	revisioninformer "knative.dev/pkg/client/injection/kube/informers/apps/v1/controllerrevision/filtered"
	namespaceinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/namespace"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"

	functioninformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/function"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

// NewController returns a controller with a single key, whose pass sweeps the whole store. A key for each namespace would
// not work: only the store knows which namespaces have code, and a namespace that was deleted while no controller ran
// would never be enqueued.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	namespaces := namespaceinformer.Get(ctx)
	key := types.NamespacedName{Namespace: system.Namespace(), Name: "stored-code"}

	r := &reconciler{
		kube:       kubeclient.Get(ctx),
		clock:      clock.RealClock{},
		namespaces: namespaces.Lister(),
		functions:  functioninformer.Get(ctx).Lister(),
		revisions:  revisioninformer.Get(ctx, labels.RoleKey).Lister(),
	}
	r.PromoteFunc = func(bucket pkgreconciler.Bucket, enqueue func(pkgreconciler.Bucket, types.NamespacedName)) error {
		enqueue(bucket, key)
		return nil
	}
	impl := controller.NewContext(ctx, r, controller.ControllerOptions{WorkQueueName: "storedcode", Logger: logging.FromContext(ctx).Named("storedcode")})
	settings := config.Watch(ctx, watcher, func() { impl.EnqueueKey(key) }, config.StoreName)
	r.store = storage.New(storage.Options{
		Settings: func() config.StoreSettings { return settings.Load().Store },
		Secrets:  r.kube.CoreV1().Secrets(system.Namespace()),
		Keys:     keys.FromContext(ctx).AsGateway,
	})

	index.Watch(namespaces.Informer(), cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { impl.EnqueueKey(key) }})
	return impl
}

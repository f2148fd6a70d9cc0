// Package sweeper wires the controllers that sweep the store. Each has a single key, whose pass covers every namespace. A key for
// each would not work: only the store knows which namespaces have data, and one that was deleted while no controller ran would never
// be enqueued.
package sweeper

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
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

// Options describe one such controller.
type Options struct {
	// Data is what it sweeps, as in "code". Its key and its work queue are named after that.
	Data string

	Reconciler controller.Reconciler
	Leadership *pkgreconciler.LeaderAwareFuncs
	Namespaces cache.SharedInformer
	Kube       kubernetes.Interface
}

// NewController returns a controller that sweeps when it becomes the leader, when config-store changes and when a namespace goes. It
// also returns the store that its reconciler is to use.
func NewController(ctx context.Context, watcher configmap.Watcher, o Options) (*controller.Impl, *storage.Store) {
	key, name := types.NamespacedName{Namespace: system.Namespace(), Name: "stored-" + o.Data}, "stored"+o.Data
	o.Leadership.PromoteFunc = func(bucket pkgreconciler.Bucket, enqueue func(pkgreconciler.Bucket, types.NamespacedName)) error {
		enqueue(bucket, key)
		return nil
	}
	impl := controller.NewContext(ctx, o.Reconciler, controller.ControllerOptions{WorkQueueName: name, Logger: logging.FromContext(ctx).Named(name)})
	configs := config.Watch(ctx, watcher, func() { impl.EnqueueKey(key) }, config.StoreName)
	index.Watch(o.Namespaces, cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { impl.EnqueueKey(key) }})
	return impl, storage.New(storage.Options{
		Settings: func() config.StoreSettings { return configs.Load().Store },
		Secrets:  o.Kube.CoreV1().Secrets(system.Namespace()),
		Keys:     keys.FromContext(ctx).AsGateway,
	})
}

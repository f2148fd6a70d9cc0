// Package lastgood records the last valid values of each config-* ConfigMap in an annotation on that ConfigMap. A process
// that starts while the ConfigMap is invalid uses the recorded values.
package lastgood

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	configmapinformer "knative.dev/pkg/injection/clients/namespacedkube/informers/core/v1/configmap"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
)

// NewController returns the controller of the config-* ConfigMaps.
func NewController(ctx context.Context, _ configmap.Watcher) *controller.Impl {
	configMaps, names := configmapinformer.Get(ctx), config.Names()

	r := &reconciler{client: kubeclient.Get(ctx), configMaps: configMaps.Lister()}
	r.PromoteFunc = func(bucket pkgreconciler.Bucket, enqueue func(pkgreconciler.Bucket, types.NamespacedName)) error {
		for _, name := range names {
			enqueue(bucket, types.NamespacedName{Namespace: system.Namespace(), Name: name})
		}
		return nil
	}
	impl := controller.NewContext(ctx, r, controller.ControllerOptions{WorkQueueName: "lastgood", Logger: logging.FromContext(ctx).Named("lastgood")})

	index.Watch(configMaps.Informer(), cache.FilteringResourceEventHandler{
		FilterFunc: labels.Filter(func(cm metav1.Object) bool { return slices.Contains(names, cm.GetName()) }),
		Handler:    controller.HandleAll(impl.Enqueue),
	})
	return impl
}

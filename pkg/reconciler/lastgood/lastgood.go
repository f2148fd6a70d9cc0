package lastgood

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"

	"stoke.dev/stoke/pkg/internal/config"
)

type reconciler struct {
	pkgreconciler.LeaderAwareFuncs

	client     kubernetes.Interface
	configMaps corev1listers.ConfigMapLister
}

// Reconcile implements controller.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, pkgreconciler.DefaultTimeout)
	defer cancel()

	name, err := cache.ParseObjectName(key)
	if err != nil || !r.IsLeaderFor(name.AsNamespacedName()) {
		return controller.NewSkipKey(key)
	}
	cm, err := r.configMaps.ConfigMaps(name.Namespace).Get(name.Name)
	if err != nil {
		return nil // A lister's only error is NotFound.
	}
	if err := config.Check(cm); err != nil {
		return controller.NewPermanentError(err)
	}
	record, err := config.Record(cm)
	if err != nil || cm.Annotations[config.LastGoodKey] == record {
		return err
	}
	cm = cm.DeepCopy()
	metav1.SetMetaDataAnnotation(&cm.ObjectMeta, config.LastGoodKey, record)
	_, err = r.client.CoreV1().ConfigMaps(cm.Namespace).Update(ctx, cm, metav1.UpdateOptions{})
	return err
}

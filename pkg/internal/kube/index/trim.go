package index

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/apis"
)

// Trim saves memory by removing from cached objects the fields that only clients such as kubectl read. It must be called
// before the informer starts. A process that never writes objects of this kind may pass drops to remove more fields.
func Trim[T metav1.Object](informer cache.SharedInformer, drops ...func(T)) {
	runtime.Must(informer.SetTransform(func(obj any) (any, error) {
		if object, ok := obj.(T); ok {
			trim(object)
			for _, drop := range drops {
				drop(object)
			}
		}
		return obj, nil
	}))
}

func trim(object metav1.Object) {
	// This is safe because the API server keeps the stored managedFields when an update has none.
	object.SetManagedFields(nil)
	// Updating the object from the cache would erase this annotation. That is safe for Stoke's own kinds, because Stoke
	// writes only the status of the objects that users create.
	if _, isOurs := object.(apis.Validatable); isOurs {
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		if len(object.GetAnnotations()) == 0 {
			object.SetAnnotations(nil)
		}
	}
}

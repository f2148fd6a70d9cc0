package index

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/apis"
)

// Trim keeps out of a cache, which must not have started, what only clients read. A process that writes no
// object of the kind may drop more.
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
	// An update that has none leaves them as they are.
	object.SetManagedFields(nil)
	// An update would lose this, but of users' own objects of Stoke's kinds only the status is written.
	if _, isOurs := object.(apis.Validatable); isOurs {
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
		if len(object.GetAnnotations()) == 0 {
			object.SetAnnotations(nil)
		}
	}
}

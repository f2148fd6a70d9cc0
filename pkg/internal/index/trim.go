package index

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/apis"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"
)

// Injected returns every informer that injection has put in ctx.
func Injected(ctx context.Context) (informers []cache.SharedInformer) {
	add := func(found ...controller.Informer) {
		for _, informer := range found {
			informers = append(informers, informer.(cache.SharedInformer))
		}
	}
	// The factories share their informers, so asking again makes no new one.
	for _, inject := range injection.Default.GetInformers() {
		_, found := inject(ctx)
		add(found)
	}
	for _, inject := range injection.Default.GetFilteredInformers() {
		_, found := inject(ctx)
		add(found...)
	}
	return informers
}

// Trim keeps out of caches what only clients read. They must not have started.
func Trim(informers ...cache.SharedInformer) {
	for _, informer := range informers {
		runtime.Must(informer.SetTransform(trim))
	}
}

// TrimFurther is Trim for a process that reads only part of an object, and writes none.
func TrimFurther[T metav1.Object](informer cache.SharedInformer, drop func(T)) {
	runtime.Must(informer.SetTransform(func(obj any) (any, error) {
		if object, ok := obj.(T); ok {
			drop(object)
		}
		return trim(obj)
	}))
}

func trim(obj any) (any, error) {
	if object, ok := obj.(metav1.Object); ok {
		// An update that has none leaves them as they are.
		object.SetManagedFields(nil)
		// An update would lose this, but of users' own objects of Stoke's kinds only the status is written.
		if _, isOurs := obj.(apis.Validatable); isOurs {
			delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
			if len(object.GetAnnotations()) == 0 {
				object.SetAnnotations(nil)
			}
		}
	}
	return obj, nil
}

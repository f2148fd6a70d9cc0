package controlplane

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"

	"stoke.dev/stoke/pkg/internal/kube/index"
)

// followedBy wraps the last constructor, so that the steps run after every controller has been made and before the informers
// start. sharedmain has no hook at that point, and only constructors receive the context that holds the informers.
func followedBy(constructors []injection.ControllerConstructor, steps ...func(context.Context)) []injection.ControllerConstructor {
	last := len(constructors) - 1
	return append(constructors[:last:last], func(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
		impl := constructors[last](ctx, watcher)
		for _, step := range steps {
			step(ctx)
		}
		return impl
	})
}

func trimCaches(ctx context.Context) {
	for _, informer := range injected(ctx) {
		index.Trim[metav1.Object](informer)
	}
}

// injected returns every informer that injection has put in ctx.
func injected(ctx context.Context) (informers []cache.SharedInformer) {
	add := func(found ...controller.Informer) {
		for _, informer := range found {
			informers = append(informers, informer.(cache.SharedInformer))
		}
	}
	// The factories cache their informers, so injecting again returns the existing informers.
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

// Package httptrigger settles which triggers may have their routes, and publishes those for the gateways.
package httptrigger

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	canaryinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/canary"
	functioninformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/function"
	triggerinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/httptrigger"
	sksinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/serverlessservice"
	triggerreconciler "stoke.dev/stoke/pkg/client/injection/reconciler/stoke/v1/httptrigger"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/index"
	"stoke.dev/stoke/pkg/internal/pace"
	"stoke.dev/stoke/pkg/internal/routes"
)

// NewController returns the HTTPTrigger controller.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	triggers := triggerinformer.Get(ctx).Informer()
	canaries := canaryinformer.Get(ctx).Informer()
	functions := functioninformer.Get(ctx)
	services := sksinformer.Get(ctx)

	r := &reconciler{
		triggers:  newTriggerIndex(triggers.GetIndexer()),
		canaries:  routes.NewCanaries(canaries.GetIndexer(), functions.Lister(), services.Lister()),
		functions: functions.Lister(),
		services:  services.Lister(),
	}
	impl := triggerreconciler.NewImpl(ctx, r, func(impl *controller.Impl) controller.Options {
		resync := pace.LanesOf(ctx, impl).Slow().Resync(triggers)
		return controller.Options{ConfigStore: config.Watch(ctx, watcher, resync, config.NetworkName, config.NamespacesName)}
	})
	enqueue := func(triggers []*v1.HTTPTrigger) {
		for _, trigger := range triggers {
			impl.Enqueue(trigger)
		}
	}
	enqueueTriggerOf := func(c *v1.Canary) {
		impl.EnqueueKey(types.NamespacedName{Namespace: c.Namespace, Name: c.Spec.HTTPTrigger})
	}
	enqueueCallers := func(kind v1.TargetKind, target metav1.Object) {
		enqueue(r.triggers.callersOf(kind, target))
		for _, c := range r.canaries.Of(kind, target) {
			enqueueTriggerOf(c)
		}
	}

	index.Watch(canaries, index.Handler(enqueueTriggerOf))
	index.Watch(triggers, index.Handler(func(trigger *v1.HTTPTrigger) {
		impl.Enqueue(trigger)
		enqueue(r.triggers.rivalsForRoute(trigger))
	}))
	index.Watch(triggers, index.HandleChanges(
		func(trigger *v1.HTTPTrigger) string { return fmt.Sprint(trigger.Spec.Host, " ", holdsHost(trigger)) },
		func(trigger *v1.HTTPTrigger) { enqueue(r.triggers.rivalsForHost(trigger)) },
	))
	index.Watch(functions.Informer(), index.HandleChanges(
		func(fn *v1.Function) string {
			return fmt.Sprint(fn.Generation, fn.Status.LatestRevision, fn.Status.Status)
		},
		func(fn *v1.Function) { enqueueCallers(v1.TargetKindFunction, fn) },
	))
	index.Watch(services.Informer(), index.Handler(func(sks *v1.ServerlessService) {
		enqueueCallers(v1.TargetKindServerlessService, sks)
	}))
	return impl
}

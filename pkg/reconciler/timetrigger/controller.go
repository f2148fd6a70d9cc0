// Package timetrigger starts each TimeTrigger's runs, and records how they went.
package timetrigger

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	sliceinformer "knative.dev/pkg/client/injection/kube/informers/discovery/v1/endpointslice/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/clientset/versioned"
	functioninformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/function"
	sksinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/serverlessservice"
	triggerinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/timetrigger"
	triggerreconciler "stoke.dev/stoke/pkg/client/injection/reconciler/stoke/v1/timetrigger"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
	"stoke.dev/stoke/pkg/internal/trigger/target"
	"stoke.dev/stoke/pkg/reconciler/timetrigger/internal/runs"
)

// NewController returns the TimeTrigger controller.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	r := &reconciler{clock: clock.RealClock{}}
	r.send = runs.NewSender(delivery.NewClient(r.gateways)).Send
	// The status writer gets its own API client, and so its own rate limit. Otherwise a burst of runs would delay the
	// writes of other reconcilers.
	r.writer = newStatusWriter(versioned.NewForConfigOrDie(injection.GetConfig(ctx)), triggerinformer.Get(ctx).Lister())
	// The writer must outlive ctx, because it stores the final statuses during shutdown.
	r.writer.start(context.WithoutCancel(ctx))
	return newController(ctx, watcher, r)
}

func newController(ctx context.Context, watcher configmap.Watcher, r *reconciler) *controller.Impl {
	triggers := triggerinformer.Get(ctx).Informer()
	functions := functioninformer.Get(ctx)
	services := sksinformer.Get(ctx)

	r.targets = target.Resolver{Functions: functions.Lister(), Services: services.Lister()}
	r.endpoints = index.EndpointsByService(sliceinformer.Get(ctx, labels.RoleKey).Informer().GetIndexer())
	r.states = map[types.NamespacedName]*triggerState{}
	r.measure(telemetry.Meter())
	impl := triggerreconciler.NewImpl(ctx, r, func(impl *controller.Impl) controller.Options {
		store := config.Watch(ctx, watcher, pace.LanesOf(ctx, impl).Slow().Resync(triggers), config.NamespacesName)
		return controller.Options{ConfigStore: store, SkipStatusUpdates: true, PromoteFunc: r.promote, DemoteFunc: r.demote}
	})
	r.enqueue = impl.EnqueueKey
	r.leads = pace.LanesOf(ctx, impl).IsLeaderFor
	r.writer.leads = r.leads

	index.Watch(triggers, controller.HandleAll(impl.Enqueue))
	index.Watch(triggers, index.Handler(r.cancelIfTerminating))
	target.WatchCallers(triggers, functions.Informer(), services.Informer(), func(t *v1.TimeTrigger) v1.Target { return t.Spec.Target }, impl.Enqueue)
	return impl
}

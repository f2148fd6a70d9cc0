// Package canary judges each step of a Canary on the gateways' counts. It writes only the Canary's status,
// from which the HTTPTrigger's reconciler takes the weights.
package canary

import (
	"context"
	"math"

	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	sliceinformer "knative.dev/pkg/client/injection/kube/informers/discovery/v1/endpointslice/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/clientset/versioned/scheme"
	stokeclient "stoke.dev/stoke/pkg/client/injection/client"
	canaryinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/canary"
	functioninformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/function"
	triggerinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/httptrigger"
	sksinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/serverlessservice"
	canaryreconciler "stoke.dev/stoke/pkg/client/injection/reconciler/stoke/v1/canary"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/trigger/judge"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trigger/target"
)

// NewController returns the Canary controller.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	return newController(withEveryEvent(ctx), watcher, clock.RealClock{}, demand.FromContext(ctx))
}

func newController(ctx context.Context, watcher configmap.Watcher, clock clock.PassiveClock, counts judge.Counts) *controller.Impl {
	canaries := canaryinformer.Get(ctx).Informer()
	triggers := triggerinformer.Get(ctx)
	functions := functioninformer.Get(ctx)
	services := sksinformer.Get(ctx)

	r := &reconciler{
		client:    stokeclient.Get(ctx),
		clock:     clock,
		counts:    counts,
		canaries:  routes.NewCanaries(canaries.GetIndexer()),
		targets:   target.Resolver{Functions: functions.Lister(), Services: services.Lister()},
		triggers:  triggers.Lister(),
		endpoints: index.EndpointsByService(sliceinformer.Get(ctx, labels.RoleKey).Informer().GetIndexer()),
	}
	impl := canaryreconciler.NewImpl(ctx, r, func(impl *controller.Impl) controller.Options {
		store := config.Watch(ctx, watcher, pace.LanesOf(ctx, impl).Slow().Resync(canaries), config.NamespacesName)
		return controller.Options{ConfigStore: store, SkipStatusUpdates: true}
	})
	enqueue := func(canaries []*v1.Canary) {
		for _, c := range canaries {
			impl.Enqueue(c)
		}
	}

	index.Watch(canaries, index.Handler(func(c *v1.Canary) { enqueue(append(r.canaries.On(c.Namespace, c.Spec.HTTPTrigger), c)) }))
	index.Watch(triggers.Informer(), index.Handler(func(t *v1.HTTPTrigger) { enqueue(r.canaries.On(t.Namespace, t.Name)) }))
	index.Watch(functions.Informer(), index.Handler(func(fn *v1.Function) { enqueue(r.canaries.Of(v1.TargetKindFunction, fn)) }))
	index.Watch(services.Informer(), index.Handler(func(sks *v1.ServerlessService) {
		enqueue(r.canaries.Of(v1.TargetKindServerlessService, sks))
	}))
	return impl
}

// withEveryEvent installs an event recorder that keeps a separate event for each step. The default recorder starts to
// merge an object's events at the tenth, and to drop them after 25.
func withEveryEvent(ctx context.Context) context.Context {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{QPS: 1, MaxEvents: math.MaxInt32}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: kubeclient.Get(ctx).CoreV1().Events("")})
	return controller.WithEventRecorder(ctx, broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "canary-controller"}))
}

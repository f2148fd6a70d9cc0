// Package serverlessservice gives a set of pods two Services. The private Service lists the pods. The public Service
// works even while there are no pods, because it then lists the gateways.
package serverlessservice

import (
	"context"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	hpainformer "knative.dev/pkg/client/injection/kube/informers/autoscaling/v2/horizontalpodautoscaler"
	serviceinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/service/filtered"
	sliceinformer "knative.dev/pkg/client/injection/kube/informers/discovery/v1/endpointslice/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	pkgreconciler "knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/client/injection/ducks/duck/v1/podscalable"
	sksinformer "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/serverlessservice"
	sksreconciler "stoke.dev/stoke/pkg/client/injection/reconciler/stoke/v1/serverlessservice"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/scaling/workload"
	"stoke.dev/stoke/pkg/internal/telemetry"
)

// NewController returns the ServerlessService controller.
func NewController(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
	serverlessServices := sksinformer.Get(ctx).Informer()
	services := serviceinformer.Get(ctx, labels.RoleKey).Informer()
	slices := sliceinformer.Get(ctx, labels.RoleKey).Informer()
	hpas := hpainformer.Get(ctx).Informer()

	r := &reconciler{
		client:    kubeclient.Get(ctx),
		services:  index.ByOwner[*corev1.Service](services.GetIndexer()),
		slices:    index.ByOwner[*discoveryv1.EndpointSlice](slices.GetIndexer()),
		endpoints: index.EndpointsByService(slices.GetIndexer()),
		byTarget:  workload.ServicesByTarget(serverlessServices.GetIndexer()),
		byHost:    indexHosts(serverlessServices.GetIndexer()),
		hpas:      indexHPAs(hpas.GetIndexer()),

		clock:       clock.RealClock{},
		unreachable: &demand.FromContext(ctx).Unreachable,
	}
	impl := sksreconciler.NewImpl(ctx, r, func(impl *controller.Impl) controller.Options {
		resync := pace.LanesOf(ctx, impl).Slow().Resync(serverlessServices)
		return controller.Options{ConfigStore: config.Watch(ctx, watcher, resync,
			config.DefaultsName, config.AutoscalerName, config.NetworkName, config.NamespacesName)}
	})
	lanes := pace.LanesOf(ctx, impl)
	r.workloads = workload.NewCache(ctx, r.client.Discovery(), podscalable.Get(ctx), r.byTarget, impl.EnqueueKey)
	r.unreachable.OnOutage(impl.EnqueueKey)
	readyPodCount.Report(telemetry.Meter(), serverlessServices.GetStore(), lanes.IsLeaderFor)
	enqueue := func(found []*v1.ServerlessService) {
		for _, sks := range found {
			impl.Enqueue(sks)
		}
	}

	// A change to one ServerlessService may make others win or lose a host or a workload that they also ask for.
	index.Watch(serverlessServices, index.Handler(func(sks *v1.ServerlessService) {
		impl.Enqueue(sks)
		for _, host := range sks.Spec.Hosts {
			enqueue(r.byHost.Get(host))
		}
		if ref := sks.Spec.ScaleTargetRef; ref != nil {
			enqueue(r.byTarget.Get(workload.Key(sks.Namespace, ref.APIVersion, ref.Kind, ref.Name)))
		}
	}))
	index.Watch(hpas, index.HandleChanges(targetOfHPA, func(hpa *autoscalingv2.HorizontalPodAutoscaler) {
		enqueue(r.byTarget.Get(targetOfHPA(hpa)))
	}))

	children := cache.FilteringResourceEventHandler{
		FilterFunc: labels.OwnedBy(&v1.ServerlessService{}),
		Handler:    controller.HandleAll(impl.EnqueueControllerOf),
	}
	index.Watch(services, children)
	index.Watch(slices, children)

	// Kubernetes creates the private Service's EndpointSlices, so the ServerlessService does not own them. They are
	// matched by the labels that they inherit from the Service.
	index.Watch(slices, cache.FilteringResourceEventHandler{
		FilterFunc: labels.HasRole(labels.RolePrivate),
		Handler:    controller.HandleAll(impl.EnqueueLabelOfNamespaceScopedResource("", labels.ServiceKey)),
	})

	// Any public Service may list gateways, so all are reconciled when the gateways change. That is urgent, because a
	// gateway that is shutting down waits until no Service lists it.
	relist := lanes.Urgent().Resync(serverlessServices)
	index.Watch(slices, cache.FilteringResourceEventHandler{
		FilterFunc: pkgreconciler.ChainFilterFuncs(labels.InNamespace(system.Namespace()), labels.HasRole(labels.RoleActivator)),
		Handler:    controller.HandleAll(func(any) { relist() }),
	})
	return impl
}

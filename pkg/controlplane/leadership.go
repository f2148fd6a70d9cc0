package controlplane

import (
	"context"
	"sync"

	"go.uber.org/zap"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	sliceinformer "knative.dev/pkg/client/injection/kube/informers/discovery/v1/endpointslice/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"
	"knative.dev/pkg/injection/sharedmain"
	"knative.dev/pkg/logging"

	"stoke.dev/stoke/pkg/internal/kube/election"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
)

// leadership puts all the controllers under one election.
type leadership struct {
	election election.Election
	running  sync.WaitGroup
}

// of wraps each constructor so that its controller joins the election.
func (l *leadership) of(constructors ...injection.ControllerConstructor) (wrapped []injection.ControllerConstructor) {
	for _, newController := range constructors {
		wrapped = append(wrapped, func(ctx context.Context, watcher configmap.Watcher) *controller.Impl {
			impl := newController(ctx, watcher)
			lanes := pace.LanesOf(ctx, impl)
			// The keys that a promotion enqueues go through a lane. Otherwise a cold start just after the promotion would
			// wait until the whole bucket had been reconciled.
			l.election.Join(lanes.Leader(), lanes.Urgent().EnqueueKey)
			return impl
		})
	}
	return wrapped
}

// start runs the election in the background once the caches have synced, so that no reconciler acts on an incomplete cache.
func (l *leadership) start(ctx context.Context) {
	informers := injected(ctx)
	endpoints := index.EndpointsByService(sliceinformer.Get(ctx, labels.RoleKey).Informer().GetIndexer())
	replicas := func() int { return len(index.Ready(endpoints.Controllers())) }
	l.running.Go(func() {
		for _, informer := range informers {
			if !controller.WaitForCacheSyncQuick(ctx.Done(), informer.HasSynced) {
				return
			}
		}
		config, err := sharedmain.GetLeaderElectionConfig(ctx)
		if err == nil {
			err = l.election.Run(ctx, kubeclient.Get(ctx), config.GetComponentConfig(component), replicas)
		}
		if err != nil {
			logging.FromContext(ctx).Fatalw("Standing for election", zap.Error(err))
		}
	})
}

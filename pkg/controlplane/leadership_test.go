package controlplane

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"
	filteredfactory "knative.dev/pkg/client/injection/kube/informers/factory/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/injection"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/reconciler"
	_ "knative.dev/pkg/system/testing"

	stokeclient "stoke.dev/stoke/pkg/client/injection/client/fake"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/pace"
)

// fleet is a reconciler of many objects.
type fleet struct {
	reconciler.LeaderAwareFuncs
	passes atomic.Int32
}

const fleetSize = 1000

func (f *fleet) Reconcile(context.Context, string) error {
	f.passes.Add(1)
	return nil
}

func (f *fleet) newController(ctx context.Context, _ configmap.Watcher) *controller.Impl {
	f.PromoteFunc = func(bucket reconciler.Bucket, enqueue func(reconciler.Bucket, types.NamespacedName)) error {
		for i := range fleetSize {
			enqueue(bucket, types.NamespacedName{Namespace: "ns", Name: fmt.Sprint(i)})
		}
		return nil
	}
	return controller.NewContext(ctx, f, controller.ControllerOptions{Logger: logging.FromContext(ctx)})
}

// withInformers adds the process's real informers, on fake clients. They have not started.
func withInformers(ctx context.Context) context.Context {
	ctx, _ = kubeclient.With(filteredfactory.WithSelectors(ctx, labels.RoleKey))
	ctx, _ = stokeclient.With(ctx)
	for _, inject := range injection.Default.GetInformerFactories() {
		ctx = inject(ctx)
	}
	for _, inject := range injection.Default.GetFilteredInformers() {
		ctx, _ = inject(ctx)
	}
	return ctx
}

func TestPromotionWaitsForTheCachesAndGoesThroughALane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := withInformers(logging.WithLogger(t.Context(), zap.NewNop().Sugar()))
		ctx = leaderelection.WithConfig(ctx, &leaderelection.Config{Buckets: 1, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: time.Second})
		var (
			l       leadership
			f       fleet
			running sync.WaitGroup
		)
		impl := l.of(f.newController)[0](ctx, nil)
		l.start(ctx)
		t.Cleanup(func() { running.Wait(); l.running.Wait() })
		settle := func() { time.Sleep(5 * time.Second); synctest.Wait() }

		for _, informer := range injected(ctx) {
			if settle(); f.IsLeaderFor(types.NamespacedName{}) {
				t.Error("It leads while a cache has yet to start")
			}
			running.Go(func() { informer.RunWithContext(ctx) })
		}
		if settle(); impl.WorkQueue().Len() == 0 || impl.WorkQueue().Len() > pace.Workers {
			t.Errorf("After the promotion a new key would wait behind %d, want 1 to %d", impl.WorkQueue().Len(), pace.Workers)
		}
		running.Go(func() { _ = impl.RunContext(ctx, pace.Workers) })
		if settle(); f.passes.Load() != fleetSize {
			t.Errorf("%d passes, want %d", f.passes.Load(), fleetSize)
		}
	})
}

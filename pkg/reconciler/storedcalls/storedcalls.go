package storedcalls

import (
	"context"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"

	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/storage"
)

// sweepInterval is how long a large body may outlive its call.
const sweepInterval = 5 * time.Minute

type reconciler struct {
	pkgreconciler.LeaderAwareFuncs

	kube       kubernetes.Interface
	store      *storage.Store
	namespaces corev1listers.NamespaceLister
	services   listers.ServerlessServiceLister
	clock      clock.PassiveClock
}

// Reconcile implements controller.Reconciler. A failure in one namespace does not stop the others from being swept.
func (r *reconciler) Reconcile(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil || !r.IsLeaderFor(name.AsNamespacedName()) {
		return controller.NewSkipKey(key)
	}
	owners, err := r.store.CallOwners(ctx)
	if err != nil {
		logging.FromContext(ctx).Debugw("Not all stored calls can be listed now", zap.Error(err))
	}
	for _, owner := range owners {
		if err := r.reconcileOwner(ctx, owner); err != nil {
			logging.FromContext(ctx).Warnw("What async calls left behind was not removed", "namespace", owner.Name, zap.Error(err))
		}
	}
	return controller.NewRequeueAfter(sweepInterval)
}

func (r *reconciler) reconcileOwner(ctx context.Context, owner storage.Owner) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	calls := r.store.Calls(owner.Namespace)
	if namespace, err := r.namespaces.Get(owner.Name); err == nil && string(namespace.UID) == owner.UID {
		return calls.Sweep(ctx, func(function string) bool {
			_, err := r.services.ServerlessServices(owner.Name).Get(function)
			return err == nil
		}, r.clock.Now())
	}
	if isGone, err := owner.IsGone(ctx, r.kube.CoreV1().Namespaces()); !isGone {
		return err
	}
	return calls.Delete(ctx)
}

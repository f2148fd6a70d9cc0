package storedlogs

import (
	"context"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	pkgreconciler "knative.dev/pkg/reconciler"

	"stoke.dev/stoke/pkg/internal/storage"
)

// sweepInterval is the pause between sweeps, during which all logs together can pass total-log-bytes. Each namespace's own
// limit is also checked as its lines are written.
const sweepInterval = time.Minute

type reconciler struct {
	pkgreconciler.LeaderAwareFuncs

	kube       kubernetes.Interface
	store      *storage.Store
	namespaces corev1listers.NamespaceLister
}

// Reconcile implements controller.Reconciler. A failure in one namespace does not stop the others from being swept.
func (r *reconciler) Reconcile(ctx context.Context, key string) error {
	name, err := cache.ParseObjectName(key)
	if err != nil || !r.IsLeaderFor(name.AsNamespacedName()) {
		return controller.NewSkipKey(key)
	}
	owners, err := r.store.LogOwners(ctx)
	if err != nil {
		logging.FromContext(ctx).Debugw("Not all stored logs can be listed now", zap.Error(err))
	}
	limit := r.limit(owners)
	for _, owner := range owners {
		if err := r.reconcileOwner(ctx, owner.Owner, limit); err != nil {
			logging.FromContext(ctx).Warnw("Old logs were not removed", "namespace", owner.Name, zap.Error(err))
		}
	}
	return controller.NewRequeueAfter(sweepInterval)
}

// limit returns log-bytes, or less if the namespaces together have more than total-log-bytes.
func (r *reconciler) limit(owners []storage.LogOwner) int64 {
	var sizes []int64
	for _, owner := range owners {
		if r.exists(owner.Owner) {
			sizes = append(sizes, owner.Bytes)
		}
	}
	settings := r.store.Settings()
	return min(settings.LogLimit(), storage.FairShare(sizes, settings.TotalLogBytes))
}

func (r *reconciler) exists(owner storage.Owner) bool {
	namespace, err := r.namespaces.Get(owner.Name)
	return err == nil && string(namespace.UID) == owner.UID
}

func (r *reconciler) reconcileOwner(ctx context.Context, owner storage.Owner, limit int64) error {
	ctx, cancel := context.WithTimeout(ctx, sweepInterval)
	defer cancel()
	if !r.exists(owner) {
		if isGone, err := owner.IsGone(ctx, r.kube.CoreV1().Namespaces()); !isGone {
			return err
		}
	} else if limit > 0 {
		return r.store.TrimLogs(ctx, owner.Namespace, limit)
	}
	return r.store.DeleteLogs(ctx, owner.Namespace)
}

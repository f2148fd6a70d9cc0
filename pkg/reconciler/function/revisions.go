package function

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/version"
	"stoke.dev/stoke/pkg/internal/kube/child"
)

// historyLimit is the number of revisions that are kept, besides the last one that loaded.
const historyLimit = 10

// reconcileRevision stores the current spec and code as the newest revision.
func (r *reconciler) reconcileRevision(ctx context.Context, reader version.Reader, fn *v1.Function) (*appsv1.ControllerRevision, error) {
	revision, err := version.MakeRevision(ctx, reader, fn)
	if err != nil {
		return nil, err
	}
	revision.Revision = 1
	for _, other := range r.revisions.Of(fn) {
		if other.Name != revision.Name {
			revision.Revision = max(revision.Revision, other.Revision+1)
		}
	}
	// A return to earlier code reuses its revision, which becomes the newest.
	stored, err := child.Reconcile(ctx, r.revisions.In(fn.Namespace), r.kube.AppsV1().ControllerRevisions(fn.Namespace),
		revision, func(have, want *appsv1.ControllerRevision) { have.Revision = max(have.Revision, want.Revision) })
	if err != nil {
		return nil, err
	}
	fn.Status.LatestRevision = stored.Name
	return stored, nil
}

func (r *reconciler) pruneHistory(ctx context.Context, fn *v1.Function) error {
	history := r.revisions.Of(fn)
	slices.SortFunc(history, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(b.Revision, a.Revision) })
	return child.Prune(ctx, r.kube.AppsV1().ControllerRevisions(fn.Namespace), history[min(historyLimit, len(history)):],
		func(revision *appsv1.ControllerRevision) bool {
			return revision.Name == fn.Status.LatestRevision || revision.Name == fn.Status.ProvenRevision
		})
}

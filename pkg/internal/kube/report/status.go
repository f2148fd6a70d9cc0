package report

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/reconciler"
)

// Object is a pointer to one of Stoke's kinds.
type Object interface {
	duckv1.KRShaped
	apis.Defaultable
	runtime.Object
}

// StatusWriter is a generated client of one namespace.
type StatusWriter[T Object] interface {
	UpdateStatus(ctx context.Context, obj T, options metav1.UpdateOptions) (T, error)
}

// Status runs a pass over obj, and writes the status if the pass has changed it. It is for a status that records a rollout,
// and needs the controller's SkipStatusUpdates. The generated reconciler overwrites a newer status after a conflict, so a
// pass on a stale cache could repeat a step or undo a rollback.
//
// isStored is false if the pass's status was dropped. With no error, that means that the pass saw a stale object. The
// informer will then deliver the change, which starts another pass.
func Status[T Object](ctx context.Context, client StatusWriter[T], obj T, pass func()) (isStored bool, _ error) {
	// Defaults come before the copy, so that only the status can differ from it.
	obj.SetDefaults(ctx)
	before := obj.DeepCopyObject().(T)
	reconciler.PreProcessReconcile(ctx, obj)
	pass()
	reconciler.PostProcessReconcile(ctx, obj, before)
	if equality.Semantic.DeepEqual(before, obj) {
		return true, nil
	}

	ctx, cancel := context.WithTimeout(ctx, reconciler.DefaultTimeout)
	defer cancel()
	switch _, err := client.UpdateStatus(ctx, obj, metav1.UpdateOptions{}); {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("updating the status: %w", err)
	default:
		return true, nil
	}
}

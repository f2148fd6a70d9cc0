// Package report decides what an error in a reconcile pass means: which condition it sets, and when the pass is repeated.
// It is apart from package problem because it needs knative.dev/pkg's controller, which the command line must not link.
package report

import (
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

// Error calls markFailed if err should appear in the object's status, and returns the error that
// ReconcileKind should return.
func Error(err error, markFailed func(reason, message string)) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err):
		// The cache was behind, which is no fault of the object. The work queue retries at once.
		return err
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// The object is about to be deleted with its namespace. Status writes and retries for every object of a large
		// namespace would delay other namespaces.
		return nil
	}
	p := problem.From(err, v1.ReasonAPIError)
	markFailed(p.Reason, p.Message)
	if p.Unwatched {
		return pace.ErrRetry
	}
	return nil
}

package report

import (
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/internal/kube/pace"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

func TestError(t *testing.T) {
	services := corev1.Resource("services")
	conflict := apierrors.NewConflict(services, "child", errors.New("stale"))
	terminating := apierrors.NewForbidden(services, "child", errors.New("terminating"))
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	for _, test := range []struct {
		name      string
		err, want error
		reason    string
	}{
		{"a conflict", conflict, conflict, ""},
		{"a namespace that is being deleted", terminating, nil, ""},
		{"a quota", apierrors.NewForbidden(services, "child", errors.New("exceeded quota")), pace.ErrRetry, "APIError"},
		{"a lack of rights", apierrors.NewForbidden(services, "child", errors.New(`User "controller" cannot create`)), pace.ErrRetry, "Forbidden"},
		{"a fault whose fix an informer reports", &problem.Error{Reason: "TargetMissing"}, nil, "TargetMissing"},
		{"a fault whose fix none does", &problem.Error{Reason: "NameTaken", Unwatched: true}, pace.ErrRetry, "NameTaken"},
	} {
		var reason string
		got := Error(fmt.Errorf("wrapped: %w", test.err), func(r, _ string) { reason = r })
		if !errors.Is(got, test.want) || reason != test.reason {
			t.Errorf("For %s, Error() = %v with the reason %q; want %v and %q", test.name, got, reason, test.want, test.reason)
		}
	}
	if err := Error(nil, nil); err != nil {
		t.Error("Error(nil) =", err)
	}
}

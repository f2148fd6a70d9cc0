package kube

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Advise appends a suggested next step to an error from the API server. It leaves the error alone if a caller has already
// appended text to it.
func Advise(scope Scope, err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !strings.HasSuffix(err.Error(), refusal.Error()) {
		return err
	}
	switch details := refusal.ErrStatus.Details; {
	case apierrors.IsNotFound(err) && details != nil && details.Kind == "namespaces":
		return fmt.Errorf("the namespace %q does not exist; make it with %s", details.Name, scope.In("").Command("kubectl create namespace", details.Name))
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return fmt.Errorf("%w; ask the cluster's administrator for that right", err)
	case strings.Contains(err.Error(), "failed calling webhook"):
		return fmt.Errorf("%w; see whether Stoke runs with %s", err, scope.ListSystemPods())
	default:
		return err
	}
}

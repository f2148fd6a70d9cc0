package config

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Allows reports whether Stoke works in a namespace.
func (c *Config) Allows(namespace string) bool {
	return len(c.AllowedNamespaces) == 0 || slices.Contains(c.AllowedNamespaces, namespace)
}

// Admission says whether a reconciler may act on an object.
type Admission int

const (
	// Admitted means that the reconciler may act on the object.
	Admitted Admission = iota
	// Invalid means that the spec is invalid. The object's children stay as its last valid spec left them.
	Invalid
	// NotAllowed means that the object is in a namespace that is not allowed, so Stoke must stop serving it.
	NotAllowed
)

// Admit says whether a reconciler may act on an object, and otherwise calls markFailed with the reason. It repeats the
// webhook's validation, because objects that are created in the first seconds of an install bypass the webhook.
func Admit(ctx context.Context, obj interface {
	metav1.Object
	apis.Validatable
}, markFailed func(reason, message string),
) Admission {
	if !FromContext(ctx).Allows(obj.GetNamespace()) {
		markFailed(v1.ReasonNamespaceNotAllowed, fmt.Sprintf("the namespace %q is not among those allowed in %s", obj.GetNamespace(), NamespacesName))
		return NotAllowed
	}
	if err := obj.Validate(ctx); err != nil {
		markFailed(v1.ReasonInvalidSpec, err.Error())
		return Invalid
	}
	return Admitted
}

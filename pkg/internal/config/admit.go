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
	// Admitted is an object to act on.
	Admitted Admission = iota
	// Invalid is one whose children stay as its last good spec left them.
	Invalid
	// NotAllowed is one in a namespace that Stoke must leave.
	NotAllowed
)

// Admit says whether a reconciler may act on an object, and otherwise marks why not. It validates the
// object again because the webhook sees nothing in the first seconds of an install.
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

package manifest

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Edit applies one flag to a spec, and leaves the other fields unchanged.
type Edit func(*v1.FunctionSpec)

// Parser turns a flag's value into an Edit. An empty value resets a setting to its default, and "NAME-" removes an item.
type Parser func(value string) (Edit, error)

// Text returns a Parser that sets a field to the value as it was typed.
func Text[T ~string](field func(*v1.FunctionSpec) *T) Parser {
	return func(value string) (Edit, error) {
		return func(s *v1.FunctionSpec) { *field(s) = T(value) }, nil
	}
}

// Number returns a Parser that calls set with the number, or with nil if the value is empty.
func Number[T int32 | int64](set func(*v1.FunctionSpec, *T)) Parser {
	return func(value string) (Edit, error) {
		if value == "" {
			return func(s *v1.FunctionSpec) { set(s, nil) }, nil
		}
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil {
			return nil, errors.New("expected a whole number")
		}
		return func(s *v1.FunctionSpec) { set(s, new(T(n))) }, nil
	}
}

// Env reads NAME=VALUE.
func Env(value string) (Edit, error) {
	name, text, isSet := strings.Cut(value, "=")
	if !isSet {
		var isRemoval bool
		if name, isRemoval = strings.CutSuffix(value, "-"); !isRemoval {
			return nil, errors.New("expected NAME=VALUE, or NAME- to remove one")
		}
	}
	// Escape each $, because Kubernetes would expand $(OTHER), and turn the $$ in a password into $.
	variable := corev1.EnvVar{Name: name, Value: strings.ReplaceAll(text, "$", "$$")}
	return func(s *v1.FunctionSpec) {
		put(&s.Env, variable, isSet, func(v corev1.EnvVar) bool { return v.Name == name })
	}, nil
}

// EnvFromSecret reads the name of a Secret whose keys become variables.
func EnvFromSecret(value string) (Edit, error) {
	name, isRemoval := strings.CutSuffix(value, "-")
	source := corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
	return func(s *v1.FunctionSpec) {
		add(&s.EnvFrom, source, !isRemoval, func(e corev1.EnvFromSource) bool { return e.SecretRef != nil && e.SecretRef.Name == name })
	}, nil
}

// EnvFromConfigMap reads the name of a ConfigMap whose keys become variables.
func EnvFromConfigMap(value string) (Edit, error) {
	name, isRemoval := strings.CutSuffix(value, "-")
	source := corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
	return func(s *v1.FunctionSpec) {
		add(&s.EnvFrom, source, !isRemoval, func(e corev1.EnvFromSource) bool { return e.ConfigMapRef != nil && e.ConfigMapRef.Name == name })
	}, nil
}

// Mount reads the name of an object whose keys become files.
func Mount(list func(*v1.FunctionSpec) *[]v1.Mount) Parser {
	return func(value string) (Edit, error) {
		name, isRemoval := strings.CutSuffix(value, "-")
		return func(s *v1.FunctionSpec) {
			add(list(s), v1.Mount{Name: name}, !isRemoval, func(m v1.Mount) bool { return m.Name == name })
		}, nil
	}
}

// Resource returns a Parser that sets a resource request. For memory it sets the same limit too, because a node cannot take
// memory back from a pod.
func Resource(name corev1.ResourceName) Parser {
	return func(value string) (Edit, error) {
		quantity, err := resource.ParseQuantity(value)
		if err != nil && value != "" {
			return nil, errors.New("expected a quantity such as 250m or 512Mi")
		}
		set := func(list *corev1.ResourceList) {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			if (*list)[name] = quantity; value == "" {
				delete(*list, name)
			}
		}
		return func(s *v1.FunctionSpec) {
			if set(&s.Resources.Requests); name == corev1.ResourceMemory {
				set(&s.Resources.Limits)
			}
		}, nil
	}
}

// put adds, replaces or removes an item. A replaced item keeps its position, since reordering would create a new revision.
func put[T any](list *[]T, item T, isWanted bool, matches func(T) bool) {
	add(list, item, isWanted, matches)
	if isWanted {
		(*list)[slices.IndexFunc(*list, matches)] = item
	}
}

// add adds or removes an item. An item that is already in the list is left as it is, so that its other fields are kept.
func add[T any](list *[]T, item T, isWanted bool, matches func(T) bool) {
	if !isWanted {
		*list = slices.DeleteFunc(*list, matches)
	} else if !slices.ContainsFunc(*list, matches) {
		*list = append(*list, item)
	}
}

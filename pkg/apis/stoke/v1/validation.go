package v1

import (
	"context"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/pkg/apis"
)

// validateObject checks what all kinds share. A status update is let through: a rule that is newer
// than the object must not freeze the status that would explain it.
func validateObject(ctx context.Context, meta metav1.Object, validateSpec func() *apis.FieldError) *apis.FieldError {
	if apis.IsInStatusUpdate(ctx) {
		return nil
	}
	return apis.ValidateObjectMetadata(meta).ViaField("metadata").Also(validateSpec().ViaField("spec"))
}

// validateWith adapts one of apimachinery's checks of a required string.
func validateWith(check func(string) []string, field, value string) *apis.FieldError {
	if value == "" {
		return apis.ErrMissingField(field)
	}
	if problems := check(value); len(problems) > 0 {
		return apis.ErrInvalidValue(fmt.Sprintf("%q", value), field, strings.Join(problems, "; "))
	}
	return nil
}

// validateOwnName checks a reference to one of our kinds, whose names must fit a Service and a label.
func validateOwnName(field, name string) *apis.FieldError {
	return validateWith(validation.IsDNS1035Label, field, name)
}

func validateObjectName(field, name string) *apis.FieldError {
	return validateWith(validation.IsDNS1123Subdomain, field, name)
}

func validateOneOf[T ~string](field string, value T, allowed ...T) *apis.FieldError {
	if value == "" {
		return apis.ErrMissingField(field)
	}
	if !slices.Contains(allowed, value) {
		return apis.ErrInvalidValue(value, field, fmt.Sprintf("expected one of %q", allowed))
	}
	return nil
}

func validateRange[T int32 | int64](field string, value *T, lower, upper T) *apis.FieldError {
	if value != nil && (*value < lower || *value > upper) {
		return apis.ErrOutOfBoundsValue(*value, lower, upper, field)
	}
	return nil
}

func validateSize(field, text string, limit int) *apis.FieldError {
	if len(text) > limit {
		return apis.ErrGeneric(fmt.Sprintf("%d bytes, more than the limit of %d", len(text), limit), field)
	}
	return nil
}

// validateExactlyOne takes each alternative's field name and whether it is set.
func validateExactlyOne(alternatives map[string]bool) *apis.FieldError {
	var all, set []string
	for field, isSet := range alternatives {
		all = append(all, field)
		if isSet {
			set = append(set, field)
		}
	}
	switch len(set) {
	case 0:
		return apis.ErrMissingOneOf(all...)
	case 1:
		return nil
	default:
		return apis.ErrMultipleOneOf(set...)
	}
}

// validateUnset refuses each field that has a value. An empty list or map is none.
func validateUnset(why string, fields map[string]any) (errs *apis.FieldError) {
	for field, value := range fields {
		if !equality.Semantic.DeepEqual(value, reflect.Zero(reflect.TypeOf(value)).Interface()) {
			errs = errs.Also(&apis.FieldError{Message: "must not be set", Paths: []string{field}, Details: why})
		}
	}
	return errs
}

// validateEach checks every item of a list, which may have at most limit of them.
func validateEach[T any](field string, items []T, limit int, validate func(*T) *apis.FieldError) *apis.FieldError {
	if len(items) > limit {
		return apis.ErrGeneric(fmt.Sprintf("%d items, more than the limit of %d", len(items), limit), field)
	}
	var errs *apis.FieldError
	for i := range items {
		errs = errs.Also(validate(&items[i]).ViaFieldIndex(field, i))
	}
	return errs
}

// isWithin reports whether the slash-separated path name is dir or lies below it.
func isWithin(name, dir string) bool {
	return strings.HasPrefix(path.Clean(name)+"/", strings.TrimSuffix(path.Clean(dir), "/")+"/")
}

// canonical returns the known value that differs from value only in letter case, or else value.
func canonical[T ~string](value T, known ...T) T {
	for _, k := range known {
		if strings.EqualFold(string(value), string(k)) {
			return k
		}
	}
	return value
}

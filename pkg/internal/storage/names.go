package storage

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ErrBadName means that a name cannot be part of a subject.
var ErrBadName = errors.New("that is not the name of a function")

// checkFunction checks a name that comes from a label or a request. A dot or a wildcard in it would change what a subject means.
func checkFunction(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q: %w", name, ErrBadName)
	}
	return nil
}

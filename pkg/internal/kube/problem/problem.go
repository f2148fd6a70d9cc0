// Package problem describes what keeps an object from working, as a reason and a message for a status condition.
package problem

import (
	"errors"
	"strings"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Error is a fault that a person must fix, such as a missing Secret. An immediate retry would fail the same way.
type Error struct {
	Reason, Message string

	// Unwatched says that no informer will report the fix, so the object must be looked at again from time to time.
	Unwatched bool

	// InEnvironment says that the fault is in a function's Environment.
	InEnvironment bool

	// Missing is the Secret or ConfigMap that does not exist, if that is the fault.
	Missing *v1.MissingInput
}

func (e *Error) Error() string { return e.Message }

// From returns the *Error in err's chain. Any other error is taken for a call that the API server refused, and becomes
// an *Error with the given reason.
func From(err error, reason string) *Error {
	if p, ok := errors.AsType[*Error](err); ok {
		return p
	}
	// A quota or an admission policy refuses with the same status code as a lack of rights, so only the text tells them apart.
	if strings.Contains(err.Error(), `is forbidden: User "`) {
		return &Error{Reason: v1.ReasonForbidden, Unwatched: true,
			Message: "Stoke lacks rights in this namespace; bind the ClusterRole stoke-controller-namespaced to its controller: " + err.Error()}
	}
	return &Error{Reason: reason, Message: err.Error(), Unwatched: true}
}

// Is reports whether err is an *Error with the given reason.
func Is(err error, reason string) bool {
	p, ok := errors.AsType[*Error](err)
	return ok && p.Reason == reason
}

// Ignore returns nil if err is an *Error, and otherwise err. It is for a caller that leaves it to another reconciler to
// report the problem, and to look again if the problem is Unwatched.
func Ignore(err error) error {
	if _, isProblem := errors.AsType[*Error](err); isProblem {
		return nil
	}
	return err
}

// Package problem tells a fault in users' objects, which a retry will not mend, from a passing error.
package problem

import "errors"

// Error is a fault as a condition should state it.
type Error struct {
	Reason, Message string

	// InEnvironment says that the fault is in a function's Environment.
	InEnvironment bool
}

func (e *Error) Error() string { return e.Message }

// Ignore returns err unless it is an *Error.
func Ignore(err error) error {
	if _, isProblem := errors.AsType[*Error](err); isProblem {
		return nil
	}
	return err
}

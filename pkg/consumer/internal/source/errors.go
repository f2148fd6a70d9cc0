package source

import (
	"errors"
	"fmt"
	"slices"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

// An error that is no *problem.Error is taken for a failed connection.

func misconfigured(format string, args ...any) error {
	return &problem.Error{Reason: v1.ReasonSourceMisconfigured, Message: fmt.Sprintf(format, args...)}
}

func missing(what, name string) error {
	return &problem.Error{Reason: v1.ReasonTopicMissing, Message: fmt.Sprintf("the %s %q does not exist; create it, or correct the name", what, name)}
}

func refused(err error) error {
	return &problem.Error{Reason: v1.ReasonCredentialsRefused, Message: "the broker refuses the username and password, or wants some; check the Secret that secretRef, or ?secret= of --on, names: " + err.Error()}
}

func denied(err error) error {
	return &problem.Error{Reason: v1.ReasonAccessDenied, Message: "the trigger's user lacks a right on the broker: " + err.Error()}
}

func rejected(err error) error { return fmt.Errorf("%w: %w", ErrRejected, err) }

// errBadURL stands for the error of a parser, which would quote the URL with its password.
var errBadURL = misconfigured("the address is not a valid URL; check its scheme, port and path, and in a password escape each of : / ? # @ and %%")

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

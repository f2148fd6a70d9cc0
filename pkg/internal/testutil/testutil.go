// Package testutil has the assertions that the tests of every layer share. It imports nothing of Stoke's.
package testutil

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Check reports any difference between two values. A nil slice or map differs from an empty one.
func Check[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want, +got):\n%s", what, diff)
	}
}

// CheckError expects no error if want is empty, and otherwise an error that contains want.
func CheckError(t testing.TB, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("Error = %v, want %q", err, want)
	}
}

// Must returns the value, and panics if there is an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

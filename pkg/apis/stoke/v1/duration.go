package v1

import (
	"encoding/json"
	"time"

	"knative.dev/pkg/apis"
)

// Duration is a length of time such as 500ms, 90s or 1h30m. It is kept as it was typed, so that a bad
// one is refused with its field's path, and a good one never differs from the manifest in git.
type Duration string

// UnmarshalJSON takes a bare number too, so that validation can say that it lacks a unit.
func (d *Duration) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(d)) != nil {
		*d = Duration(data)
	}
	return nil
}

// Or returns the length of time, or fallback if d is not set.
func (d Duration) Or(fallback time.Duration) time.Duration {
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return fallback
	}
	return parsed
}

func (d Duration) validate(field string, upper time.Duration) *apis.FieldError {
	return d.validateBetween(field, time.Millisecond, upper)
}

func (d Duration) validateBetween(field string, lower, upper time.Duration) *apis.FieldError {
	if d == "" {
		return nil
	}
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return apis.ErrInvalidValue(d, field, "expected a number with a unit, such as 500ms, 90s or 1h30m; the largest unit is h")
	}
	if parsed < lower || parsed > upper {
		return apis.ErrOutOfBoundsValue(d, lower, upper, field)
	}
	return nil
}

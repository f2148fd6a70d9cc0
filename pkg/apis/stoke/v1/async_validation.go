package v1

import (
	"fmt"
	"time"

	"knative.dev/pkg/apis"
)

const (
	maxAttempts    = 1000
	maxBackoff     = 24 * time.Hour
	maxCallAge     = 30 * 24 * time.Hour
	maxAsyncFlight = 10_000
)

var asyncModes = []AsyncMode{AsyncNever, AsyncAlways, AsyncOnRequest}

func (s *AsyncSpec) validate() *apis.FieldError {
	if s == nil {
		return nil
	}
	errs := s.Retry.validate().ViaField("retry").Also(
		s.MaxAge.validateBetween("maxAge", time.Second, maxCallAge),
		s.KeepResults.validateBetween("keepResults", time.Second, maxCallAge),
		validateRange("maxInFlight", s.MaxInFlight, 1, maxAsyncFlight),
	)
	for field, target := range map[string]*Target{"onSuccess": s.OnSuccess, "onFailure": s.OnFailure} {
		if target != nil {
			errs = errs.Also(target.validate().ViaField(field))
		}
	}
	return errs
}

func (r *RetrySpec) validate() *apis.FieldError {
	errs := validateRange("attempts", r.Attempts, 1, maxAttempts).Also(
		r.Backoff.validate("backoff", maxBackoff),
		r.MaxBackoff.validate("maxBackoff", maxBackoff),
	)
	if errs == nil && r.Backoff != "" && r.MaxBackoff.Or(maxBackoff) < r.Backoff.Or(0) {
		return apis.ErrInvalidValue(r.MaxBackoff, "maxBackoff", fmt.Sprint("less than backoff, which is ", r.Backoff))
	}
	return errs
}

func (m AsyncMode) validate() *apis.FieldError {
	if m == "" {
		return nil
	}
	return validateOneOf("async", m, asyncModes...)
}

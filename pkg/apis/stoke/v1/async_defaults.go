package v1

import "time"

// These defaults are never stored in an object, so a spec that does not set them stays as it was written.
const (
	DefaultRetryAttempts   = 5
	DefaultRetryBackoff    = time.Second
	DefaultRetryMaxBackoff = 5 * time.Minute

	DefaultAsyncMaxAge      = 24 * time.Hour
	DefaultAsyncMaxInFlight = 100
	DefaultAsyncKeepResults = 24 * time.Hour
)

func (s *AsyncSpec) setDefaults() {
	if s == nil {
		return
	}
	for _, target := range []**Target{&s.OnSuccess, &s.OnFailure} {
		switch {
		case *target == nil:
		case **target == Target{}:
			*target = nil
		default:
			(*target).Kind = canonical((*target).Kind, targetKinds...)
		}
	}
}

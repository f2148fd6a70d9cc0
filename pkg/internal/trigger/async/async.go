// Package async accepts calls that are to run later, runs them, and tells their callers how they went. The gateways and
// "stoke run" share it. Each supplies a Store, and decides when a call is due.
package async

import (
	"context"
	"time"

	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

const (
	// MaxBodyBytes limits the body of a request, and how much of a reply's is kept.
	MaxBodyBytes = 6 << 20

	maxDelay           = 30 * 24 * time.Hour
	keyLifetime        = time.Hour
	deadLetterLifetime = 14 * 24 * time.Hour
)

// Store holds the calls of one namespace. storage.Calls describes each method.
type Store interface {
	Space(context.Context) (used, limit int64, _ error)
	ClaimKey(ctx context.Context, hash string, ref callapi.Ref, lifetime time.Duration) (callapi.Ref, error)

	Get(context.Context, callapi.Ref) (*callapi.Call, error)
	Create(context.Context, *callapi.Call) error
	Replace(ctx context.Context, old, next *callapi.Call) error

	PutChunk(ctx context.Context, ref callapi.Ref, blob string, index int, data []byte) error
	GetChunk(ctx context.Context, ref callapi.Ref, blob string, index int) ([]byte, error)
	DeleteBlob(ctx context.Context, ref callapi.Ref, blob string) error
}

// Settings are a function's AsyncSpec with the defaults filled in.
type Settings struct {
	Retry               delivery.RetryPolicy
	MaxAge, KeepResults time.Duration
	MaxInFlight         int32

	// OnSuccess and OnFailure are names, or empty.
	OnSuccess, OnFailure string

	// Timeout bounds one attempt.
	Timeout time.Duration
}

// SettingsOf takes nil for a function that has no AsyncSpec.
func SettingsOf(spec *v1.AsyncSpec, timeout time.Duration) Settings {
	s := ptr.Deref(spec, v1.AsyncSpec{})
	return Settings{
		Retry:       delivery.PolicyOf(s.Retry),
		MaxAge:      s.MaxAge.Or(v1.DefaultAsyncMaxAge),
		KeepResults: s.KeepResults.Or(v1.DefaultAsyncKeepResults),
		MaxInFlight: ptr.Deref(s.MaxInFlight, v1.DefaultAsyncMaxInFlight),
		OnSuccess:   ptr.Deref(s.OnSuccess, v1.Target{}).Name,
		OnFailure:   ptr.Deref(s.OnFailure, v1.Target{}).Name,
		Timeout:     timeout,
	}
}

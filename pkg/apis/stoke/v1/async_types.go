package v1

// AsyncSpec says how async calls are run and kept. Every function takes async calls, whether it has this or not.
type AsyncSpec struct {
	// Retry says when a call that has failed is made again.
	// +optional
	Retry RetrySpec `json:"retry,omitzero"`

	// MaxAge is how long after it was due a call may still start an attempt. It then becomes a dead letter. The
	// default is 24h.
	// +optional
	MaxAge Duration `json:"maxAge,omitempty"`

	// MaxInFlight is how many async calls may run at once, on all pods together. The default is 100.
	// +optional
	MaxInFlight *int32 `json:"maxInFlight,omitempty"`

	// KeepResults is how long a call that has succeeded is kept, with its reply. The default is 24h. Dead
	// letters are kept for 14 days.
	// +optional
	KeepResults Duration `json:"keepResults,omitempty"`

	// OnSuccess is called asynchronously with the reply of each call that succeeds.
	// +optional
	OnSuccess *Target `json:"onSuccess,omitempty"`

	// OnFailure is called asynchronously with the last reply of each call that becomes a dead letter.
	// +optional
	OnFailure *Target `json:"onFailure,omitempty"`
}

// RetrySpec says how often a call is made, and how far apart.
type RetrySpec struct {
	// Attempts is the most that are made, including the first. The default is 5.
	// +optional
	Attempts *int32 `json:"attempts,omitempty"`

	// Backoff is the pause after the first attempt. It doubles after each further one, and up to a tenth is
	// added at random. The default is 1s.
	// +optional
	Backoff Duration `json:"backoff,omitempty"`

	// MaxBackoff is where the doubling stops. The default is 5m, or backoff if that is longer.
	// +optional
	MaxBackoff Duration `json:"maxBackoff,omitempty"`
}

// AsyncMode says which of a route's calls are stored, answered with a 202 and run later.
// +kubebuilder:validation:Enum=Never;Always;OnRequest
type AsyncMode string

// The modes of a route.
const (
	AsyncNever     AsyncMode = "Never"
	AsyncAlways    AsyncMode = "Always"
	AsyncOnRequest AsyncMode = "OnRequest"
)

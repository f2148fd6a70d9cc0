// Package subscription is the protocol between the controllers and a consumer. Each controller keeps one connection to each
// consumer, with mutual TLS. It sends a stream of Commands as JSON, and receives a stream of Reports.
package subscription

import (
	"time"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trust/credentials"
)

const (
	// Port is the same as an agent's, so the NetworkPolicy that lets the controllers reach functions also fits consumers.
	Port = stoke.AgentPort

	// Heartbeat is the longest pause between a consumer's messages.
	Heartbeat = 10 * time.Second
)

// The variables of a consumer's container.
const (
	SeedEnv          = "STOKE_SEED"
	ControllerKeyEnv = "STOKE_CONTROLLER_KEY"
	GatewayKeyEnv    = "STOKE_GATEWAY_KEY"
	GatewayURLEnv    = "STOKE_GATEWAY_URL"
)

// Command tells a consumer what to do about one trigger.
type Command struct {
	Name string `json:"name"`

	// Subscription is nil if the trigger is to stop.
	Subscription *Subscription `json:"subscription,omitempty"`
}

// Subscription is all that a consumer needs in order to run a valid EventTrigger.
type Subscription struct {
	Namespace string              `json:"namespace"`
	Name      string              `json:"name"`
	Spec      v1.EventTriggerSpec `json:"spec"`

	// Version is a digest of the other fields.
	Version string `json:"version"`

	DefaultGroup string             `json:"defaultGroup"`
	Secret       credentials.Secret `json:"secret,omitempty"`

	// Since is the time from which "start: Latest" counts.
	Since time.Time `json:"since"`

	// IsPaused has the consumer connect and measure the lag, but read nothing.
	IsPaused bool `json:"paused,omitempty"`

	// Timeout bounds one attempt.
	Timeout time.Duration `json:"timeout"`

	// Ticket is for the gateways' API.
	Ticket string `json:"ticket"`
}

// Reports has the triggers whose reports have changed, by name, with nil for one that has stopped. The first message on a
// connection has every trigger.
type Reports map[string]*Report

// Report says how a trigger is doing. It has no credentials.
type Report struct {
	// Version is that of the Subscription that is running.
	Version string `json:"version"`

	// IsConnected says that the source has answered. Reason and Message say what is wrong, whether it has or not.
	IsConnected bool   `json:"connected,omitempty"`
	Reason      string `json:"reason,omitempty"`
	Message     string `json:"message,omitempty"`

	// Lag means nothing unless IsConnected is set.
	Lag int64 `json:"lag,omitempty"`

	Figures
}

// Figures count from when the consumer was given the trigger.
type Figures struct {
	Delivered   int64 `json:"delivered,omitempty"`
	Filtered    int64 `json:"filtered,omitempty"`
	DeadLetters int64 `json:"deadLetters,omitempty"`
	Retries     int64 `json:"retries,omitempty"`

	LastDelivery    time.Time `json:"lastDelivery,omitzero"`
	LastDeadLetter  time.Time `json:"lastDeadLetter,omitzero"`
	DeadLetterCause string    `json:"deadLetterCause,omitempty"`
}

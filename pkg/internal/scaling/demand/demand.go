// Package demand is the stream between each gateway and every controller replica: counts of requests
// go up it, and pod addresses come down. It is JSON lines over mutual TLS.
package demand

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// Port is where a controller listens.
	Port = 8443

	// Interval is the longest that a gateway goes without a report.
	Interval = 250 * time.Millisecond

	// PauseTTL outlasts the removal of paused pods from their EndpointSlices.
	PauseTTL = 5 * time.Second

	// patience is how long either side waits for the other before it drops the connection.
	patience = 3 * time.Second
)

// Report is all of one gateway's demand. Counts are absolute and a service that is left out has none,
// so a report that is lost, or a replica that is new, needs no catching up.
type Report struct {
	// Gateway is the name of the gateway's pod.
	Gateway string  `json:"gateway"`
	Counts  []Count `json:"counts,omitempty"`

	// Steps are the Canaries' steps under way. Only the report at each Interval has them.
	Steps []StepCount `json:"steps,omitempty"`
}

// Count is a gateway's demand for one ServerlessService.
type Count struct {
	Service types.NamespacedName `json:"service"`
	UID     types.UID            `json:"uid"`

	// Requests is the recent peak of requests that were in flight or waiting.
	Requests int32 `json:"requests"`

	// Starved says that requests wait and the gateway knows of no pod.
	Starved bool `json:"starved,omitempty"`

	// Unreachable says that the service has ready pods, and that for a while every call to them has failed to connect or
	// has lost its connection.
	Unreachable bool `json:"unreachable,omitempty"`
}

// Answer gives gateways a service's pods before an EndpointSlice can, or says why there will be none.
type Answer struct {
	UID     types.UID `json:"uid"`
	Pods    []Pod     `json:"pods,omitempty"`
	Refusal string    `json:"refusal,omitempty"`

	// Pause, if set, says whether to hold new requests back from the pods that the service has now, because
	// they are about to go. A pause ends by itself after PauseTTL.
	Pause *bool `json:"pause,omitempty"`
}

// Pod is a pod that takes requests.
type Pod struct {
	UID     types.UID `json:"uid"`
	Address string    `json:"address"`
}

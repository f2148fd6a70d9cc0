// Package demand implements the stream between each gateway and every controller replica. Gateways send counts of requests,
// and controllers answer with pod addresses. The stream is JSON lines over mutual TLS.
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

	// PauseTTL is how long a pause lasts; see Answer.Pause. It is long enough for the paused pods to be
	// removed from their EndpointSlices.
	PauseTTL = 5 * time.Second

	// streamTimeout is how long either side waits for the other before it drops the connection.
	streamTimeout = 3 * time.Second
)

// Report is the whole of one gateway's demand. The counts are absolute, and a service that is left out has no requests. So
// nothing has to be sent again after a lost report, or to a new replica.
type Report struct {
	// Gateway is the name of the gateway's pod.
	Gateway string  `json:"gateway"`
	Counts  []Count `json:"counts,omitempty"`

	// Steps are the counts of the Canary steps in progress. Only the periodic report, sent at each Interval, includes them.
	Steps []StepCount `json:"steps,omitempty"`
}

// Count is a gateway's demand for one ServerlessService.
type Count struct {
	Service types.NamespacedName `json:"service"`
	UID     types.UID            `json:"uid"`

	// Requests is the recent peak of requests that were in flight or waiting.
	Requests int32 `json:"requests"`

	// Starved says that requests are waiting and that the gateway knows of no pod to send them to.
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

	// Pause, if set, says whether gateways should hold new requests back from the service's current pods, because those pods
	// are about to be removed. A pause ends by itself after PauseTTL.
	Pause *bool `json:"pause,omitempty"`
}

// Pod is a pod that takes requests.
type Pod struct {
	UID     types.UID `json:"uid"`
	Address string    `json:"address"`
}

// Package eventapi is the part of the gateways' API by which a consumer calls functions and uses the store. Its ticket, and not
// its address, says which namespace it works in.
package eventapi

import (
	"net/http"

	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

const (
	// CallPath is followed by a function's name. A POST there is passed on to the function, at the path and query in URIHeader.
	CallPath  = "/v1/events/"
	URIHeader = "X-Stoke-Uri"

	// DeadLetterPath takes a POST of a DeadLetter as one line of JSON, followed by its body.
	DeadLetterPath = "/v1/dead-letters"

	// CheckpointPath is followed by a name. It takes a GET and a PUT of up to MaxCheckpointBytes. One that was never put is empty.
	CheckpointPath     = "/v1/checkpoints/"
	MaxCheckpointBytes = 768 << 10
)

// DeadLetter is an event that is to be kept as an async call that has failed.
type DeadLetter struct {
	callapi.Ref

	Trigger  string      `json:"trigger"`
	URI      string      `json:"uri"`
	Header   http.Header `json:"header"`
	Attempts int32       `json:"attempts"`
	Cause    string      `json:"cause"`
}

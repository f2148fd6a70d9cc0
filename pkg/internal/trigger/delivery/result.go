package delivery

import (
	"errors"
	"net/http"
)

// Outcome is how an attempt ended.
type Outcome string

const (
	// Succeeded means that the target replied with a 2xx status.
	Succeeded Outcome = "Succeeded"
	// Failed means that it replied with any other status.
	Failed Outcome = "Failed"
	// BrokenOff means that its reply began, but did not end.
	BrokenOff Outcome = "BrokenOff"
	// Refused means that a gateway replied in its place. The reply's X-Stoke-Error header has the reason.
	Refused Outcome = "Refused"
	// TimedOut means that the target took too long. It may still be working.
	TimedOut Outcome = "TimedOut"
	// NoReply means that no gateway replied. The target may or may not have been called.
	NoReply Outcome = "NoReply"
	// NotSent means that no gateway took the request. Only a transport that returns ErrNotSent can tell this from NoReply.
	NotSent Outcome = "NotSent"
	// Invalid means that the request is not valid HTTP, and was not sent.
	Invalid Outcome = "Invalid"
)

// ErrNotSent is wrapped by a transport's error if it is certain that no gateway has passed the request on.
var ErrNotSent = errors.New("no gateway can be reached")

// Result is what came of one attempt.
type Result struct {
	Outcome Outcome

	// Message explains any outcome but Succeeded. It is safe to show in a status, because it never quotes the target's
	// reply, which could hold a secret.
	Message string

	// Reply is zero if there was none.
	Reply Reply
}

// WasNotCalled reports whether it is certain that the target did not see the request, because it has no pod, does not
// exist or has no gateway.
func (r Result) WasNotCalled() bool {
	return r.Outcome == NotSent || r.Outcome == Refused && r.Reply.StatusCode == http.StatusServiceUnavailable
}

// Reply is the start of the target's reply, or of a gateway's refusal. A refusal's body is in the Result's Message.
type Reply struct {
	StatusCode int
	Header     http.Header
}

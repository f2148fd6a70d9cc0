// Package callapi defines the record of an async call, and the protocol by which the command line manages calls through a
// gateway. It links no NATS client.
package callapi

import (
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
)

const idLength = 20

// Each of these errors is an answer about one call, and says nothing against the store.
var (
	ErrNotFound = errors.New("there is no such call")
	ErrConflict = errors.New("the call has changed meanwhile")
)

// State is how far a call has come.
type State string

const (
	// Delayed is a call that waits for its delay to pass, or for the time of a retry.
	Delayed State = "Delayed"
	// Queued is a call that is due.
	Queued State = "Queued"
	// Running is a call that a gateway has taken from the queue. It is stored as Queued, so that it outlives that gateway.
	Running State = "Running"
	// Succeeded is a call to which the function replied with a 2xx status.
	Succeeded State = "Succeeded"
	// Failed is a dead letter.
	Failed State = "Failed"
	// Cancelled is a call that a user has ended.
	Cancelled State = "Cancelled"
)

// States lists every State.
var States = []State{Delayed, Queued, Running, Succeeded, Failed, Cancelled}

// IsValid reports whether s is one of the States.
func (s State) IsValid() bool { return slices.Contains(States, s) }

// HasEnded reports whether no further attempt will be made, unless a user asks for one.
func (s State) HasEnded() bool { return s == Succeeded || s == Failed || s == Cancelled }

// Ref names a call within its namespace.
type Ref struct {
	// Function names a Function or a ServerlessService. Calls outlive it, and go to any later one of that name.
	Function string `json:"function"`
	ID       string `json:"id"`
}

// NewID returns a random ID for a call or a Blob.
func NewID() string { return strings.ToLower(rand.Text()[:idLength]) }

// IsID reports whether NewID could have returned the text.
func IsID(text string) bool {
	return len(text) == idLength && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// Call is the record of an async call. The names of its fields, and of those within it, are part of the store's format.
type Call struct {
	Ref `cbor:"-"`

	State State `json:"state" cbor:"-"`

	// Sequence is the record's position in the store. Each change of the call gives it a higher one.
	Sequence uint64 `json:"sequence" cbor:"-"`

	Accepted time.Time `json:"accepted"`

	// Due is the earliest time for the next attempt, and Expires the latest.
	Due     time.Time `json:"due"`
	Expires time.Time `json:"expires"`

	// Ended and KeepUntil are zero until the call has ended.
	Ended     time.Time `json:"ended,omitzero"`
	KeepUntil time.Time `json:"keepUntil,omitzero"`

	// Attempts have been made. Uncounted of them do not count against the limit, because a crash cut them short or they
	// came before a user asked for a retry.
	Attempts  int32 `json:"attempts,omitempty"`
	Uncounted int32 `json:"uncounted,omitempty"`

	// Error says why the last attempt failed, or why there was none. It never quotes the function's reply.
	Error string `json:"error,omitempty"`

	Request Request `json:"request"`

	// Reply is set if the call has ended with a reply from the function.
	Reply *Reply `json:"reply,omitempty"`

	// Fingerprint is a hash of a request that had an idempotency key. It tells a repeat from a guess of the key.
	Fingerprint []byte `json:"fingerprint,omitempty"`

	// EventTrigger is set for a call that began as a dead letter of that trigger.
	EventTrigger string `json:"eventTrigger,omitempty"`

	// Step is the key of the Canary's step in which the call's attempts count.
	Step string `json:"step,omitempty"`

	// FollowUp is the call to onSuccess or onFailure that the end of this one has caused. Causes lists the ends that have
	// led to this call in that way, each as function/State.
	FollowUp *Ref     `json:"followUp,omitempty"`
	Causes   []string `json:"causes,omitempty"`
}

// Request is what the function is sent.
type Request struct {
	Method string `json:"method"`
	Host   string `json:"host"`

	// URI is the path and the query as the caller wrote them. Path is what the function sees, which lacks a stripped prefix.
	URI  string `json:"uri"`
	Path string `json:"path"`

	// Route is nil for a call by name.
	Route *Route `json:"route,omitempty"`

	// Header has the gateway's own headers too. RemovedHeaders names the credentials that have been taken out of it.
	Header         http.Header `json:"header,omitempty"`
	RemovedHeaders []string    `json:"removedHeaders,omitempty"`

	Body Body `json:"body,omitzero"`
}

// Route is how a request matched an HTTPTrigger, which may be gone by the time that the call runs.
type Route struct {
	Trigger    string            `json:"trigger"`
	Path       string            `json:"path,omitempty"`
	Prefix     string            `json:"prefix,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
}

// Reply is what the function answered.
type Reply struct {
	Status int         `json:"status"`
	Header http.Header `json:"header,omitempty"`
	Body   Body        `json:"body,omitzero"`

	// IsTruncated says that Body is only the start of what the function sent.
	IsTruncated bool `json:"truncated,omitempty"`
}

// Body is either in the record, or in the numbered chunks of a blob.
type Body struct {
	Size   int64  `json:"size"`
	Inline []byte `json:"inline,omitempty"`
	Blob   string `json:"blob,omitempty"`
}

// ReplyBody is empty for a call that has no reply.
func (c *Call) ReplyBody() Body {
	if c.Reply == nil {
		return Body{}
	}
	return c.Reply.Body
}

// Uses reports whether a blob holds one of the call's bodies.
func (c *Call) Uses(blob string) bool {
	return c.Request.Body.Blob == blob || c.ReplyBody().Blob == blob
}

// Summary returns a copy of the call with no headers, query, inline bodies or fingerprint.
func (c Call) Summary() *Call {
	c.Request.URI, _, _ = strings.Cut(c.Request.URI, "?")
	c.Request.Header, c.Request.Body.Inline, c.Fingerprint = nil, nil, nil
	if c.Reply != nil {
		c.Reply = new(*c.Reply)
		c.Reply.Header, c.Reply.Body.Inline = nil, nil
	}
	return &c
}

// Counts are the calls of one function that have not ended, and its dead letters.
type Counts struct {
	Delayed int64 `json:"delayed,omitempty"`
	Queued  int64 `json:"queued,omitempty"`
	Running int64 `json:"running,omitempty"`
	Failed  int64 `json:"failed,omitempty"`

	// WaitingSince is when the oldest Queued call became due.
	WaitingSince time.Time `json:"waitingSince,omitzero"`

	// IsOutOfSpace says that no attempt starts, because the namespace has too much in the store. Only the API sets it.
	IsOutOfSpace bool `json:"outOfSpace,omitempty"`
}

// Backlog is the number of calls that have not ended.
func (c Counts) Backlog() int64 { return c.Delayed + c.Queued + c.Running }

// Query selects calls of one function, the most recently changed first.
type Query struct {
	// State selects all if it is empty.
	State State `json:"state,omitempty"`

	// After selects only the calls with a higher Sequence. Before, unless it is 0, selects those with a lower one.
	After  uint64 `json:"after,omitempty"`
	Before uint64 `json:"before,omitempty"`
	Limit  int    `json:"limit"`
}

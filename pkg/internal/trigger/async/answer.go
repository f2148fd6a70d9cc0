package async

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
)

// Answer is a reply to a call's caller whose headers have been set, but which has not been written.
type Answer struct {
	Status int
	Body   io.Reader
}

// Write aborts the connection if a stored body cannot be read to its end.
func (a Answer) Write(w http.ResponseWriter) {
	w.WriteHeader(a.Status)
	if _, err := io.Copy(w, a.Body); err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		panic(http.ErrAbortHandler)
	}
}

// progress is the body of a 202.
type progress struct {
	ID       string        `json:"id"`
	State    callapi.State `json:"state"`
	Attempts int32         `json:"attempts"`
	Due      time.Time     `json:"due,omitzero"`
	Location string        `json:"location,omitempty"`
}

func progressOf(call *callapi.Call) progress {
	p := progress{ID: call.ID, State: call.State, Attempts: call.Attempts}
	if call.State == callapi.Delayed {
		p.Due = call.Due.UTC().Truncate(time.Millisecond)
	}
	return p
}

func (p progress) answer(header http.Header) Answer {
	body, _ := json.Marshal(p) // Every field can be encoded.
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(body)+1))
	return Answer{Status: http.StatusAccepted, Body: bytes.NewReader(append(body, '\n'))}
}

// Answer returns the 202.
func (r Receipt) Answer(header http.Header, location string) Answer {
	header.Set(stoke.CallIDHeader, r.Call.ID)
	header.Set("Cache-Control", "no-store")
	header.Set("Location", location)
	p := progressOf(r.Call)
	p.Location = location
	return p.answer(header)
}

// Describer is a Store that can tell whether a call is running.
type Describer interface {
	Store
	Describe(context.Context, callapi.Ref) (*callapi.Call, error)
}

// Read answers a request for a call's Location: with a 202 until the call has ended, and then with the function's reply. Its
// error is a *Refusal, or else comes from the store.
func Read(ctx context.Context, store Describer, ref callapi.Ref, header http.Header) (Answer, error) {
	call, err := store.Describe(ctx, ref)
	if errors.Is(err, callapi.ErrNotFound) {
		return Answer{}, errUnknownCall
	} else if err != nil {
		return Answer{}, err
	}
	if call.Reply != nil {
		// A nil value stops net/http from guessing a type for a reply that has none.
		header["Content-Type"] = nil
		maps.Copy(header, call.Reply.Header)
		header.Del(stoke.TruncatedHeader)
	}
	header.Set(stoke.CallIDHeader, call.ID)
	header.Set(stoke.CallStateHeader, string(call.State))
	header.Set("Cache-Control", "no-store")

	switch {
	case !call.State.HasEnded():
		header.Set("Retry-After", "1")
		return progressOf(call).answer(header), nil
	case call.State == callapi.Cancelled:
		return Answer{}, errCallCancelled
	case call.Reply == nil:
		return Answer{}, errCallFailed
	case call.Reply.IsTruncated:
		header.Set(stoke.TruncatedHeader, "true")
	}
	header.Set("Content-Length", strconv.FormatInt(call.Reply.Body.Size, 10))
	return Answer{Status: call.Reply.Status, Body: OpenBody(ctx, store, ref, call.Reply.Body)}, nil
}

package callapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	// CountsPath answers a GET with the Counts of each function.
	CountsPath = "/v1/usage/calls"

	// Path is followed by a function's name, for some requests by a call's ID, and then by a verb. Each takes a POST of JSON.
	Path = "/v1/calls/"

	// UnknownCall is the X-Stoke-Error of a request about a call that does not exist, and WrongState that of a request which
	// the call's state does not allow.
	UnknownCall = "unknown-call"
	WrongState  = "wrong-state"

	// MaxListed is the highest Limit of a Query.
	MaxListed = 500

	maxMessageBytes = 2 << 10
)

// ErrWrongState means that a call which has ended cannot be cancelled, or that only a dead letter can be retried.
var ErrWrongState = errors.New("the call is in the wrong state")

// Client works in the namespace of its tickets.
type Client struct {
	Transport http.RoundTripper
	URL       string

	// Ticket is called for each request, because working through a backlog can take longer than a ticket lasts.
	Ticket func(context.Context) (string, error)
}

// Counts returns the counts of each function that has had async calls.
func (c *Client) Counts(ctx context.Context) (counts map[string]Counts, err error) {
	err = c.exchange(ctx, http.MethodGet, CountsPath, nil, &counts)
	return counts, err
}

// List returns calls with no headers, query or bodies.
func (c *Client) List(ctx context.Context, function string, query Query) (calls []*Call, err error) {
	err = c.exchange(ctx, http.MethodPost, Path+url.PathEscape(function)+"/list", query, &calls)
	return calls, err
}

// Purge deletes all of a function's calls that are in one of the states.
func (c *Client) Purge(ctx context.Context, function string, states []State) error {
	return c.exchange(ctx, http.MethodPost, Path+url.PathEscape(function)+"/purge", states, new(any))
}

// Get returns a call with no credentials or bodies.
func (c *Client) Get(ctx context.Context, ref Ref) (call *Call, err error) {
	err = c.exchange(ctx, http.MethodPost, pathOf(ref, "get"), nil, &call)
	return call, err
}

// Retry queues a dead letter again, with the given headers added to its own.
func (c *Client) Retry(ctx context.Context, ref Ref, header http.Header) (call *Call, err error) {
	err = c.exchange(ctx, http.MethodPost, pathOf(ref, "retry"), header, &call)
	return call, err
}

// Cancel ends a call that has not ended.
func (c *Client) Cancel(ctx context.Context, ref Ref) (call *Call, err error) {
	err = c.exchange(ctx, http.MethodPost, pathOf(ref, "cancel"), nil, &call)
	return call, err
}

// RequestBody returns the body that the function is sent.
func (c *Client) RequestBody(ctx context.Context, ref Ref) (body []byte, err error) {
	err = c.exchange(ctx, http.MethodPost, pathOf(ref, "request"), nil, &body)
	return body, err
}

// ReplyBody returns the body of the function's reply.
func (c *Client) ReplyBody(ctx context.Context, ref Ref) (body []byte, err error) {
	err = c.exchange(ctx, http.MethodPost, pathOf(ref, "reply"), nil, &body)
	return body, err
}

func pathOf(ref Ref, verb string) string {
	return Path + url.PathEscape(ref.Function) + "/" + url.PathEscape(ref.ID) + "/" + verb
}

func (c *Client) exchange(ctx context.Context, method, path string, in, out any) error {
	var body []byte
	signed, err := c.Ticket(ctx)
	if err == nil && in != nil {
		body, err = json.Marshal(in)
	}
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set(ticket.Header, signed)
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no gateway can be reached: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errorOf(response)
	}
	if err := json.NewDecoder(response.Body).Decode(out); err != nil {
		return fmt.Errorf("the gateway's reply was cut short: %w", err)
	}
	return nil
}

func errorOf(response *http.Response) error {
	message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes)) // The status says enough without it.
	switch message = bytes.TrimSpace(message); response.Header.Get(stoke.ErrorHeader) {
	case "":
		return fmt.Errorf("no gateway that serves async calls can be reached: %s: %s", response.Status, message)
	case UnknownCall:
		return ErrNotFound
	case WrongState:
		return ErrWrongState
	default:
		return errors.New(string(message))
	}
}

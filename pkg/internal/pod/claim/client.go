package claim

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// patience is how long an agent may take to connect or to start its reply. An agent sends the header of its reply to a
// claim at once, however long the load takes, so a dead node delays a cold start by no more than this.
const patience = 3 * time.Second

// ErrTaken means that the pod has already been claimed, is draining, or has lost its runtime.
var ErrTaken = errors.New("the pod is taken")

// Client calls one agent. It keeps its connection, so a claim that follows a check pays for no handshake.
type Client struct {
	url       string
	transport *http.Transport
}

// NewClient returns a client of the agent at address, which config must authenticate.
func NewClient(address string, config *tls.Config) *Client {
	return &Client{
		url: "https://" + address,
		transport: &http.Transport{
			DialContext:           (&net.Dialer{Timeout: patience}).DialContext,
			TLSClientConfig:       config,
			TLSHandshakeTimeout:   patience,
			ResponseHeaderTimeout: patience,
			DisableCompression:    true,
		},
	}
}

// State asks what the pod holds.
func (c *Client) State(ctx context.Context) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.call(ctx, http.MethodGet, Path, nil)
}

// Claim returns once the code has loaded or has failed to. The agent continues the load even if the caller gives up.
func (c *Client) Claim(ctx context.Context, request *Request) (State, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return State{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, request.Timeout+patience)
	defer cancel()
	return c.call(ctx, http.MethodPost, Path, body)
}

// Prefetch tells an empty pod which code to unpack in advance. It returns without waiting for the unpacking.
func (c *Client) Prefetch(ctx context.Context, request *Prefetch) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err = c.call(ctx, http.MethodPut, PrefetchPath, body)
	return err
}

// Close drops the idle connection.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (c *Client) call(ctx context.Context, method, path string, body []byte) (state State, err error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return state, err
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return state, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	switch {
	case err != nil:
		return state, err
	case response.StatusCode == http.StatusConflict:
		return state, ErrTaken
	case response.StatusCode != http.StatusOK:
		return state, fmt.Errorf("the agent answered %s: %s", response.Status, bytes.TrimSpace(reply))
	}
	return state, json.Unmarshal(reply, &state)
}

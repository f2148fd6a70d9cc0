package eventapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"stoke.dev/stoke/pkg/internal/trigger/delivery"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
	"stoke.dev/stoke/pkg/internal/trust/identity"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	dialTimeout  = 3 * time.Second
	storeTimeout = time.Minute

	// Connections are kept for as many calls as may be in flight, but only briefly, so that they spread over new gateways.
	maxIdleConnections = 10_000
	idleTimeout        = 30 * time.Second

	maxMessageBytes = 512
)

// NewTransport returns a transport that talks only to the holders of the gateways' key.
func NewTransport(gatewayKey identity.PublicKey) *http.Transport {
	dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: identity.ClientTLS(gatewayKey)}
	return &http.Transport{
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", delivery.ErrNotSent, err)
			}
			return conn, nil
		},
		MaxIdleConnsPerHost:    maxIdleConnections,
		IdleConnTimeout:        idleTimeout,
		DisableCompression:     true,
		MaxResponseHeaderBytes: routes.MaxReplyHeaderBytes,
	}
}

// Client works in the namespace of its ticket.
type Client struct {
	Transport   http.RoundTripper
	URL, Ticket string
}

// RoundTrip implements http.RoundTripper for calls. A gateway that turns the consumer itself away says nothing about the event, so
// that must not look like the function's 4xx.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.Transport.RoundTrip(request)
	// Each reply to a call has a request ID, whether it is the function's or a refusal.
	if err == nil && response.Header.Get(routes.RequestIDHeader) == "" {
		defer response.Body.Close()
		return nil, fmt.Errorf("%w: %w", delivery.ErrNotSent, errorOf(response))
	}
	return response, err
}

// Attempt sends an event, or a batch, once. It adds to the request's headers.
func (c *Client) Attempt(ctx context.Context, r *delivery.Request, readBody func(io.Reader)) delivery.Result {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+CallPath+r.Target.Name, bytes.NewReader(r.Body))
	if err != nil {
		return delivery.Result{Outcome: delivery.Invalid, Message: err.Error()}
	}
	request.Header = r.Header
	request.Header.Set(ticket.Header, c.Ticket)
	request.Header.Set(URIHeader, r.Path)
	return delivery.Attempt(c, request, r.Timeout, readBody)
}

// AddDeadLetter returns once the dead letter is on disk. It may be repeated with the same ID.
func (c *Client) AddDeadLetter(ctx context.Context, letter *DeadLetter, body []byte) error {
	line, err := json.Marshal(letter)
	if err == nil {
		_, err = c.exchange(ctx, http.MethodPost, DeadLetterPath, io.MultiReader(bytes.NewReader(append(line, '\n')), bytes.NewReader(body)))
	}
	return err
}

// LoadCheckpoint returns what SaveCheckpoint was last given, or nothing.
func (c *Client) LoadCheckpoint(ctx context.Context, name string) ([]byte, error) {
	return c.exchange(ctx, http.MethodGet, CheckpointPath+name, nil)
}

// SaveCheckpoint returns once the data is on disk.
func (c *Client) SaveCheckpoint(ctx context.Context, name string, data []byte) error {
	_, err := c.exchange(ctx, http.MethodPut, CheckpointPath+name, bytes.NewReader(data))
	return err
}

func (c *Client) exchange(ctx context.Context, method, path string, body io.Reader) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set(ticket.Header, c.Ticket)
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errorOf(response)
	}
	return io.ReadAll(response.Body)
}

func errorOf(response *http.Response) error {
	message, _ := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes)) // The status says enough without it.
	return fmt.Errorf("a gateway replied %d: %s", response.StatusCode, bytes.TrimSpace(message))
}

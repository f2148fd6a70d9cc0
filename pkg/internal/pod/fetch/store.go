package fetch

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/pod/codeapi"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

const (
	// storeConnectTimeout is short because a NetworkPolicy may drop the pod's connections to the gateways. A load then
	// waits this long before it falls back to the code's origin.
	storeConnectTimeout = time.Second

	firstStorePause = 50 * time.Millisecond
	maxStorePause   = time.Second

	// maxCorruptions is how many corrupt downloads Await accepts before it gives up. Each gateway may have a damaged copy
	// in its cache, which it drops after serving it once.
	maxCorruptions = 4
)

// Store is the store as one function's agent may use it.
type Store struct {
	codeapi.Client
	transport *http.Transport
}

// NewStore does not connect.
func NewStore(access *claim.StoreAccess) *Store {
	transport := &http.Transport{
		DialContext:         impatientDialer(storeConnectTimeout),
		TLSClientConfig:     identity.ClientTLS(identity.PublicKey(access.GatewayKey)),
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  true,
	}
	return &Store{codeapi.Client{URL: access.URL, Ticket: access.Ticket, Transport: transport}, transport}
}

// Await is Get with retries, for an object that should exist. While the store cannot be reached, it keeps trying until
// patience has passed. It calls use once for each attempt that gets as far as the content.
func (s *Store) Await(ctx context.Context, name string, patience time.Duration, use func(io.Reader) error) error {
	deadline, corruptions := time.Now().Add(patience), 0
	for delay := firstStorePause; ; delay = min(2*delay, maxStorePause) {
		var useErr error
		err := s.Get(ctx, name, func(content io.Reader) error {
			useErr = use(content)
			return useErr
		})
		if errors.Is(err, codeapi.ErrCorrupt) {
			corruptions++
		}
		isFinal := errors.Is(err, useErr) || errors.Is(err, codeapi.ErrRefused) || errors.Is(err, codeapi.ErrNotFound) || corruptions == maxCorruptions
		if isFinal || time.Now().Add(delay).After(deadline) || !pause(ctx, delay) {
			return err
		}
		// A new connection may reach another gateway, which has a copy of its own.
		s.transport.CloseIdleConnections()
	}
}

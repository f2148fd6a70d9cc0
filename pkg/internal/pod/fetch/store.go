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
	// storeConnectTimeout is short because code that has an origin waits this long where a NetworkPolicy drops
	// the pod's connections to the gateways.
	storeConnectTimeout = time.Second

	firstStorePause = 50 * time.Millisecond
	maxStorePause   = time.Second

	// maxCorruptions allows for a damaged copy in each gateway, which drops that once it has served it.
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

// Await is Get for an object that should exist. While the store cannot be reached, it goes on trying for as long as
// patience. It calls use once for each attempt that gets as far as the content.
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

// Package storage keeps what does not belong in etcd in NATS JetStream. The same code serves Stoke's own store
// and a NATS cluster that config-store names.
package storage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"knative.dev/pkg/network"
	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/trust/keys"
)

const (
	// Port is where Stoke's own store listens.
	Port = 4222

	connectTimeout = 2 * time.Second

	// requestTimeout ends a request that went to a server which has just died, so that it can be sent again.
	requestTimeout = 4 * time.Second

	// retryInterval is how long a failure to connect is remembered, so that each caller does not wait for its own attempt
	// to fail.
	retryInterval = 500 * time.Millisecond
)

// ErrUnreachable is wrapped by the errors that result from failing to connect to the store.
var ErrUnreachable = errors.New("the store cannot be reached")

// Options say how to reach the store.
type Options struct {
	// Settings returns the current values of config-store.
	Settings func() config.StoreSettings

	// Secrets are those of Stoke's namespace.
	Secrets corev1client.SecretInterface

	Keys *keys.Gateway
}

// Store connects when it is first used, and again after its settings have changed or its connection has ended.
type Store struct {
	options Options

	mu          sync.Mutex
	url, secret string
	stream      jetstream.JetStream
	failure     error
	failedAt    time.Time

	// callStreams has an *openStream for each callStream that has been used lately.
	callStreams *utilcache.Expiring
}

// New does not connect.
func New(options Options) *Store {
	return &Store{options: options, callStreams: utilcache.NewExpiring()}
}

// Settings returns the current values of config-store.
func (s *Store) Settings() config.StoreSettings { return s.options.Settings() }

// Connect returns an error if there is no connection to the store and none can be made.
func (s *Store) Connect(ctx context.Context) error {
	_, err := s.connect(ctx)
	return err
}

// Close ends the connection.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect()
}

func (s *Store) disconnect() {
	if s.stream != nil {
		s.stream.Conn().Close()
	}
	s.stream, s.failure = nil, nil
}

func (s *Store) connect(ctx context.Context) (jetstream.JetStream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	settings := s.options.Settings()
	if settings.URL != s.url || settings.Secret != s.secret || s.stream != nil && s.stream.Conn().IsClosed() {
		s.disconnect()
		s.url, s.secret = settings.URL, settings.Secret
	}
	if s.stream == nil && (s.failure == nil || time.Since(s.failedAt) > retryInterval) {
		s.stream, s.failure = s.dial(context.WithoutCancel(ctx))
		s.failedAt = time.Now()
	}
	if s.failure != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, s.failure)
	}
	return s.stream, nil
}

func (s *Store) dial(ctx context.Context) (jetstream.JetStream, error) {
	// The client's own reconnection would keep the old credentials. A new connection reads the Secret again.
	options := []nats.Option{nats.Name("stoke"), nats.NoReconnect(), nats.Timeout(connectTimeout), nats.PingInterval(5 * time.Second)}
	url := s.url
	if url == "" {
		url = fmt.Sprint("tls://", network.GetServiceHostname("store", system.Namespace()), ".:", Port)
		options = append(options, nats.Secure(s.options.Keys.Identity.TLS(s.options.Keys.Store)), nats.TLSHandshakeFirst())
	} else if s.secret != "" {
		credentials, err := readCredentials(ctx, s.options.Secrets, s.secret)
		if err != nil {
			return nil, err
		}
		options = append(options, credentials...)
	}
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
}

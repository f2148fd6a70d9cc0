// Package identity authenticates Stoke's processes to each other with TLS and pinned keys. Each side
// learns the other's key through the Kubernetes API, so there is no authority to run and nothing expires.
package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
)

// PublicKey is a key in a form that fits a variable or a pod's status.
type PublicKey string

// Identity is a process's own key.
type Identity struct {
	Public      PublicKey
	certificate tls.Certificate
}

// NewSeed returns the secret from which New makes an identity.
func NewSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return seed
}

// New returns the identity of a seed.
func New(seed []byte) (*Identity, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("a key has %d bytes, not %d", ed25519.SeedSize, len(seed))
	}
	private := ed25519.NewKeyFromSeed(seed)
	// The certificate only carries the key: peers read nothing else in it.
	blank := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, private.Public(), private)
	if err != nil {
		return nil, fmt.Errorf("wrapping the key in a certificate: %w", err)
	}
	return &Identity{
		Public:      encode(private.Public()),
		certificate: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private},
	}, nil
}

// TLS returns a mutual TLS configuration, for a client or a server, that accepts only the holder of the key peer.
func (i *Identity) TLS(peer PublicKey) *tls.Config {
	config := ClientTLS(peer)
	config.Certificates, config.ClientAuth = []tls.Certificate{i.certificate}, tls.RequireAnyClientCert
	return config
}

// ServerTLS returns the configuration of a server whose clients have no key, and prove who they are in another way.
func (i *Identity) ServerTLS() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{i.certificate}, SessionTicketsDisabled: true}
}

// ClientTLS returns the configuration of a client that has no key of its own, and accepts only the holder of the key peer.
func ClientTLS(peer PublicKey) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, //nolint:gosec // VerifyConnection checks the key in place of a chain and a name.
		VerifyConnection: func(state tls.ConnectionState) error {
			if peer == "" || encode(state.PeerCertificates[0].PublicKey) != peer {
				return errors.New("the peer does not hold the expected key")
			}
			return nil
		},
	}
}

func encode(key any) PublicKey {
	public, _ := key.(ed25519.PublicKey)
	return PublicKey(base64.StdEncoding.EncodeToString(public))
}

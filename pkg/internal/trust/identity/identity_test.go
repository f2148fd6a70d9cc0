package identity

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func newIdentity(t *testing.T, seed []byte) *Identity {
	t.Helper()
	i, err := New(seed)
	if err != nil {
		t.Fatal("New() =", err)
	}
	return i
}

func TestSeedDecidesTheKey(t *testing.T) {
	seed := NewSeed()
	if key := newIdentity(t, seed).Public; key != newIdentity(t, seed).Public || key == newIdentity(t, NewSeed()).Public {
		t.Error("Keys must be equal exactly when their seeds are")
	}
	if _, err := New(seed[1:]); err == nil {
		t.Error("New() took a short seed")
	}
}

// exchange has each side send a greeting, and reports who received one. A nil config is plain text.
func exchange(t *testing.T, client, server *tls.Config) (clientHeard, serverHeard bool) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal("Listen() =", err)
	}
	defer listener.Close()
	dialed, dialErr := net.Dial("tcp", listener.Addr().String())
	accepted, acceptErr := listener.Accept()
	if err := errors.Join(dialErr, acceptErr); err != nil {
		t.Fatal("Connecting:", err)
	}
	defer dialed.Close()
	defer accepted.Close()

	greet := func(raw net.Conn, secure func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) bool {
		const greeting = "a greeting"
		defer func() { _ = raw.(*net.TCPConn).CloseWrite() }()
		conn := raw
		if config != nil {
			conn = secure(raw, config)
		}
		// A failure of any of these shows as no greeting.
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, greeting)
		got, _ := io.ReadAll(io.LimitReader(conn, int64(len(greeting))))
		return string(got) == greeting
	}
	heard := make(chan bool)
	go func() { heard <- greet(accepted, tls.Server, server) }()
	return greet(dialed, tls.Client, client), <-heard
}

func TestOnlyThePinnedPeerIsHeard(t *testing.T) {
	own, peer, stranger := newIdentity(t, NewSeed()), newIdentity(t, NewSeed()), newIdentity(t, NewSeed())
	edited := func(edit func(*tls.Config)) *tls.Config {
		config := peer.TLS(own.Public)
		edit(config)
		return config
	}
	for _, test := range []struct {
		name   string
		pinned PublicKey
		other  *tls.Config
		want   bool
	}{
		{"the peer", peer.Public, peer.TLS(own.Public), true},
		{"a stranger", peer.Public, stranger.TLS(own.Public), false},
		{"the peer's certificate without its key", peer.Public, edited(func(c *tls.Config) { c.Certificates[0].PrivateKey = stranger.certificate.PrivateKey }), false},
		{"no certificate", peer.Public, edited(func(c *tls.Config) { c.Certificates = nil }), false},
		{"TLS 1.2", peer.Public, edited(func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 }), false},
		{"plain text", peer.Public, nil, false},
		{"no pinned key", "", peer.TLS(own.Public), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			if heard, told := exchange(t, own.TLS(test.pinned), test.other); heard != test.want || told != test.want {
				t.Errorf("As a client: heard = %t, told = %t, want %t", heard, told, test.want)
			}
			if told, heard := exchange(t, test.other, own.TLS(test.pinned)); heard != test.want || told != test.want {
				t.Errorf("As a server: heard = %t, told = %t, want %t", heard, told, test.want)
			}
		})
	}
}

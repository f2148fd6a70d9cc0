// Package announce lets a new pod tell a controller its address, which the kubelet publishes only on its next one-second
// tick. An announcement is one signed UDP datagram. If it is lost, the controller still learns the address from the
// kubelet.
package announce

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net"
)

const (
	// Port is the UDP port on which a controller listens.
	Port = 8444

	// AddressEnv holds the controllers' address, and KeyEnv the function's key, in the agent's container.
	AddressEnv = "STOKE_ANNOUNCE_TO"
	KeyEnv     = "STOKE_ANNOUNCE_KEY"

	maxBytes = 512
)

// Key signs announcements.
type Key string

// For derives one function's key from the controller's key, so the controller need not store functions' keys.
func (k Key) For(functionUID string) Key { return Key(k.sign(functionUID)) }

func (k Key) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(k))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// Announcement says where a pod is.
type Announcement struct {
	PodUID    string `json:"podUID"`
	IP        string `json:"ip"`
	Signature string `json:"signature"`
}

// Announce returns a signed Announcement.
func (k Key) Announce(podUID, ip string) Announcement {
	return Announcement{PodUID: podUID, IP: ip, Signature: k.sign(podUID + " " + ip)}
}

// Signed reports whether the key's holder made an Announcement.
func (k Key) Signed(a Announcement) bool {
	return hmac.Equal([]byte(a.Signature), []byte(k.Announce(a.PodUID, a.IP).Signature))
}

// Send gives an Announcement to one controller. Any replica can pass it on to the gateways.
func Send(ctx context.Context, address string, a Announcement) error {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return json.NewEncoder(conn).Encode(a)
}

// Receive yields announcements until conn is closed, dropping any whose source is not the address that it names. The
// caller must check their signatures.
func Receive(conn *net.UDPConn) <-chan Announcement {
	received := make(chan Announcement)
	go func() {
		defer close(received)
		for datagram := make([]byte, maxBytes); ; {
			n, from, err := conn.ReadFromUDPAddrPort(datagram)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			var a Announcement
			if err == nil && json.Unmarshal(datagram[:n], &a) == nil && a.IP == from.Addr().Unmap().String() {
				received <- a
			}
		}
	}()
	return received
}

type contextKey struct{}

// WithReceived hands what Receive returned to the reconcilers' constructors.
func WithReceived(ctx context.Context, received <-chan Announcement) context.Context {
	return context.WithValue(ctx, contextKey{}, received)
}

// FromContext returns what WithReceived stored.
func FromContext(ctx context.Context) <-chan Announcement {
	return ctx.Value(contextKey{}).(<-chan Announcement)
}

package upstream

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

const lostAfter = 15 * time.Second

func TestKernelGivesUpOnALostNode(t *testing.T) {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	conn := testutil.Must(dialer.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	testutil.Check(t, "Control()", nil, testutil.Must(conn.(syscall.Conn).SyscallConn()).Control(func(fd uintptr) {
		get := func(option int) int {
			return testutil.Must(syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, option))
		}
		seconds := get(syscall.TCP_KEEPIDLE) + get(syscall.TCP_KEEPINTVL)*get(syscall.TCP_KEEPCNT)
		testutil.Check(t, "The silence that ends a connection", lostAfter, time.Duration(seconds)*time.Second)
	}))
}

func TestHTTP2CallToASilentPeerEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := testutil.Must(identity.New(identity.NewSeed()))
		config, transport := PeerServerTLS(own), NewPeers(own).http2
		transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, tls.Server(far, config)) }()
			return tls.Client(near, config), nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		if response, err := transport.RoundTrip(testutil.Must(http.NewRequestWithContext(ctx, http.MethodGet, "https://peer", nil))); err == nil {
			response.Body.Close()
			t.Error("The call was answered")
		}
		testutil.Check(t, "The wait", lostAfter, time.Since(start))
	})
}

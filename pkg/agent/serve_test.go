package agent

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/identity"
)

func TestProbePortHoldsNoClient(t *testing.T) {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	server := newProbeServer(newPod("uid", tempDirectories(t)).probeHandler(), 300*time.Millisecond)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	const start = "GET " + claim.ConfirmPath + "other HTTP/1.1\r\nHost: any\r\n"
	for name, test := range map[string]struct{ sent, wantReply string }{
		"silence":       {"", ""},
		"half a header": {start, ""},
		"half a body":   {start + "Content-Length: 10\r\n\r\nhalf", "HTTP/1.1 503"},
		"a huge header": {start + "Cookie: " + strings.Repeat("a", 16<<10) + "\r\n\r\n", "HTTP/1.1 431"},
		"a second call": {start + "\r\n" + start + "\r\n", "HTTP/1.1 503"},
	} {
		t.Run(name, func(t *testing.T) {
			conn := testutil.Must(net.Dial("tcp", listener.Addr().String()))
			defer conn.Close()
			check(t, "SetDeadline()", nil, conn.SetDeadline(time.Now().Add(20*time.Second)))
			testutil.Must(io.WriteString(conn, test.sent))
			reply, err := io.ReadAll(conn)
			if errors.Is(err, os.ErrDeadlineExceeded) || !strings.HasPrefix(string(reply), test.wantReply) || strings.Count(string(reply), "HTTP/1.1") > 1 {
				t.Errorf("The agent sent %q and then %v, want one reply at most, %q, and the end", reply, err, test.wantReply)
			}
		})
	}
}

func TestClaimPortDropsASilentClient(t *testing.T) {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	own := testutil.Must(identity.New(identity.NewSeed()))
	server := newServer(newPod("uid", tempDirectories(t)).claimHandler(), 300*time.Millisecond)
	go func() { _ = server.Serve(tls.NewListener(listener, own.TLS(own.Public))) }()
	defer server.Close()

	conn := testutil.Must(net.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	check(t, "SetDeadline()", nil, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err := io.ReadAll(conn)
	check(t, "The end of the connection", nil, err)
}

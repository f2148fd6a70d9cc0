package agent

import (
	"io/fs"
	"net"
	"os"
	"testing"

	"stoke.dev/stoke/pkg/internal/pod/sockets"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// countingFS counts how often the table of sockets is read.
type countingFS struct {
	fs.ReadLinkFS
	reads *int
}

func (c countingFS) Open(name string) (fs.File, error) {
	if name == "net/tcp" {
		*c.reads++
	}
	return c.ReadLinkFS.Open(name)
}

func TestProcessIsKnownByItsSocket(t *testing.T) {
	if _, err := os.Stat("/proc/net/tcp"); err != nil {
		t.Skip("It takes Linux:", err)
	}
	listener, reads := testutil.Must(net.Listen("tcp", "127.0.0.1:0")), 0
	s := &process{proc: countingFS{os.DirFS("/proc").(fs.ReadLinkFS), &reads}, port: listener.Addr().(*net.TCPAddr).Port}
	s.sockets = sockets.Listeners(os.DirFS("/proc"), s.port)
	check(t, "Listening, asked three times", []bool{true, true, true}, []bool{s.isListening(), s.isListening(), s.isListening()})
	check(t, "Reads of the table", 1, reads)

	// The new socket is likely to get the old one's descriptor.
	check(t, "Close()", nil, listener.Close())
	if restarted, err := net.Listen("tcp", listener.Addr().String()); err == nil {
		defer restarted.Close()
	}
	check(t, "Listening after a restart", false, s.isListening())
}

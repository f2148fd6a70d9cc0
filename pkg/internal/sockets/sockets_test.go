package sockets

import (
	"testing"
	"testing/fstest"
)

func TestHasConnections(t *testing.T) {
	const (
		heading  = "  sl  local_address rem_address   st tx_queue rx_queue\n"
		listener = "   0: 00000000:22B8 00000000:0000 0A 00000000:00000000\n"
	)
	for _, test := range []struct {
		name, table, socket string
		want                bool
	}{
		{"only the listener", "tcp", "", false},
		{"a client", "tcp", "0500F40A:22B8 0600F40A:C350 01", true},
		{"a client that is connecting", "tcp", "0500F40A:22B8 0600F40A:C350 03", true},
		{"a client of a dual-stack listener", "tcp6", "0000000000000000FFFF00000500F40A:22B8 0000000000000000FFFF00000600F40A:C350 01", true},
		{"a client that has left", "tcp", "0500F40A:22B8 0600F40A:C350 08", false},
		{"a closed connection", "tcp", "0500F40A:22B8 0600F40A:C350 06", false},
		{"the function's own call to that port elsewhere", "tcp", "0500F40A:C350 0600F40A:22B8 01", false},
		{"a client of another port", "tcp", "050022B8:1F4C 0600F40A:C350 01", false},
	} {
		proc := fstest.MapFS{"net/" + test.table: {Data: []byte(heading + listener + "   1: " + test.socket + "\n")}}
		if got := HasConnections(proc, 0x22B8); got != test.want {
			t.Errorf("With %s: HasConnections() = %t, want %t", test.name, got, test.want)
		}
	}
}

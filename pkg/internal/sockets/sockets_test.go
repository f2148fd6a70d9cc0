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
		proc := fstest.MapFS{"net/" + test.table: {Data: []byte(heading + listener + "   1: " + test.socket + " 0:0 0:0 0 0 0 7\n")}}
		if got := HasConnections(proc, 0x22B8); got != test.want {
			t.Errorf("With %s: HasConnections() = %t, want %t", test.name, got, test.want)
		}
	}
}

func TestHasAbandonedRequest(t *testing.T) {
	for name, test := range map[string]struct {
		state, unread, inode string
		want                 bool
	}{
		"a request that was never accepted": {"08", "0000004F", "0", true},
		"a probe that sent nothing":         {"08", "00000001", "0", false},
		"a client that still waits":         {"01", "0000004F", "0", false},
		"an upload that a handler left":     {"08", "0000004F", "7", false},
	} {
		line := "1: 0500F40A:22B8 0600F40A:C350 " + test.state + " 00000000:" + test.unread + " 00:00000000 00000000 0 0 " + test.inode + " 1\n"
		if got := HasAbandonedRequest(fstest.MapFS{"net/tcp6": {Data: []byte(line)}}); got != test.want {
			t.Errorf("With %s: HasAbandonedRequest() = %t, want %t", name, got, test.want)
		}
	}
}

func TestAccepted(t *testing.T) {
	table := "Ip: Forwarding\nIp: 2\nTcp: ActiveOpens PassiveOpens CurrEstab\nTcp: 3 41 5\nUdp: InDatagrams\nUdp: 9\n"
	if got := Accepted(fstest.MapFS{"net/snmp": {Data: []byte(table)}}); got != 41 {
		t.Errorf("Accepted() = %d, want 41", got)
	}
	if got := Accepted(fstest.MapFS{}); got != 0 {
		t.Errorf("With no table, Accepted() = %d, want 0", got)
	}
}

package sockets

import (
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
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

func TestServers(t *testing.T) {
	serverWith := func(state, unread, inode string) *Server {
		table := "0: 00000000:22B8 00000000:0000 0A 0:0 0:0 0 0 0 5\n1: 0500F40A:22B8 0600F40A:C350 " + state + " 0:" + unread + " 0:0 0 0 0 " + inode + "\n" +
			"2: 0500F40A:C350 0600F40A:22B8 01 0:0 0:0 0 0 0 9\n"
		return Servers(fstest.MapFS{"net/tcp6": {Data: []byte(table)}})[0x22B8]
	}
	waiting := serverWith("01", "4F", "7")
	for name, test := range map[string]struct {
		server                            *Server
		abandoned, hasClient, hasAdvanced bool
	}{
		"a request that was never accepted": {serverWith("08", "4F", "0"), true, false, false},
		"a probe that sent nothing":         {serverWith("08", "01", "0"), false, false, false},
		"a client that still waits":         {serverWith("01", "4F", "0"), false, false, false},
		"a client that has left":            {serverWith("08", "50", "7"), false, false, false},
		"a request that has been read":      {serverWith("01", "00", "7"), false, true, true},
		"a new client":                      {serverWith("01", "4F", "8"), false, true, true},
	} {
		got := []bool{test.server.HasAbandonedRequest, test.server.HasClient, test.server.HasAdvancedSince(waiting)}
		if diff := cmp.Diff([]bool{test.abandoned, test.hasClient, test.hasAdvanced}, got); diff != "" {
			t.Errorf("With %s: abandoned, has a client and has advanced (-want, +got):\n%s", name, diff)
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

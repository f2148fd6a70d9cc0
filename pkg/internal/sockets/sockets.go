// Package sockets reads from /proc what any container of a pod has open on a TCP port.
package sockets

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// TCP states, as /proc/net/tcp shows them.
const (
	established = "01"
	synReceived = "03"
	listening   = "0A"
)

// The columns of /proc/net/tcp.
const (
	addressColumn = 1
	stateColumn   = 3
	inodeColumn   = 9
)

// HasConnections reports whether a client is connected to the port.
func HasConnections(proc fs.FS, port int) bool {
	return len(on(proc, port, established, synReceived)) > 0
}

// Listeners names the sockets that listen on the port, as a link in /proc/<pid>/fd does.
func Listeners(proc fs.FS, port int) (names []string) {
	for _, socket := range on(proc, port, listening) {
		names = append(names, "socket:["+socket[inodeColumn]+"]")
	}
	return names
}

func on(proc fs.FS, port int, states ...string) (sockets [][]string) {
	suffix := fmt.Sprintf(":%04X", port)
	for _, name := range []string{"net/tcp", "net/tcp6"} {
		table, _ := fs.ReadFile(proc, name) // A kernel without IPv6 has no tcp6.
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) > stateColumn && strings.HasSuffix(fields[addressColumn], suffix) && slices.Contains(states, fields[stateColumn]) {
				sockets = append(sockets, fields)
			}
		}
	}
	return sockets
}

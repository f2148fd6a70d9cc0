// Package sockets reads from /proc what any container of a pod has open on a TCP port.
package sockets

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// TCP states, as /proc/net/tcp shows them.
const (
	established = "01"
	synReceived = "03"
	closeWait   = "08"
	listening   = "0A"
)

// The columns of /proc/net/tcp.
const (
	addressColumn = 1
	stateColumn   = 3
	queuesColumn  = 4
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

// HasAbandonedRequest reports whether a client has sent a request to any port and has given up, all before the
// server accepted the connection.
func HasAbandonedRequest(proc fs.FS) bool {
	return slices.ContainsFunc(inState(proc, closeWait), func(socket []string) bool {
		_, unread, _ := strings.Cut(socket[queuesColumn], ":")
		count, err := strconv.ParseUint(unread, 16, 64)
		// The end of the stream counts as one byte, and only an accepted socket has an inode.
		return err == nil && count > 1 && socket[inodeColumn] == "0"
	})
}

// Accepted returns how many connections all ports have taken so far, or 0 if the kernel does not say.
func Accepted(proc fs.FS) int64 {
	table, _ := fs.ReadFile(proc, "net/snmp") // A sandbox may have none.
	column := -1
	for line := range strings.Lines(string(table)) {
		switch fields := strings.Fields(line); {
		case !strings.HasPrefix(line, "Tcp:"):
		case column < 0:
			column = slices.Index(fields, "PassiveOpens")
		case column < len(fields):
			count, _ := strconv.ParseInt(fields[column], 10, 64)
			return count
		}
	}
	return 0
}

func on(proc fs.FS, port int, states ...string) [][]string {
	suffix := fmt.Sprintf(":%04X", port)
	return slices.DeleteFunc(inState(proc, states...), func(socket []string) bool { return !strings.HasSuffix(socket[addressColumn], suffix) })
}

func inState(proc fs.FS, states ...string) (sockets [][]string) {
	for _, name := range []string{"net/tcp", "net/tcp6"} {
		table, _ := fs.ReadFile(proc, name) // A kernel without IPv6 has no tcp6.
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); len(fields) > inodeColumn && slices.Contains(states, fields[stateColumn]) {
				sockets = append(sockets, fields)
			}
		}
	}
	return sockets
}

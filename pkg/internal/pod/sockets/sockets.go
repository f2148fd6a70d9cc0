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
	remoteColumn  = 2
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

// HasOutgoing reports whether the pod has a connection that it has opened to something else.
func HasOutgoing(proc fs.FS) bool {
	servers := Servers(proc)
	return slices.ContainsFunc(inState(proc, established), func(socket []string) bool {
		host, _, _ := strings.Cut(socket[addressColumn], ":")
		return servers[int(afterColon(socket[addressColumn]))] == nil && !strings.HasPrefix(socket[remoteColumn], host+":")
	})
}

// Server is a snapshot of the connections to one listening port, which shows whether the server is making progress.
type Server struct {
	// Unread has, for each socket that the server has accepted, the bytes that it has yet to read.
	Unread map[string]uint64

	// HasClient is true if any of the accepted sockets is still connected.
	HasClient bool

	// HasAbandonedRequest says that a client has sent a request and given up, all before it was accepted.
	HasAbandonedRequest bool
}

// Servers returns a snapshot of each of the pod's listening ports.
func Servers(proc fs.FS) map[int]*Server {
	servers, all := map[int]*Server{}, inState(proc, listening, established, closeWait)
	for _, socket := range all {
		if socket[stateColumn] == listening {
			servers[int(afterColon(socket[addressColumn]))] = &Server{Unread: map[string]uint64{}}
		}
	}
	for _, socket := range all {
		server, unread := servers[int(afterColon(socket[addressColumn]))], afterColon(socket[queuesColumn])
		switch {
		case server == nil || socket[stateColumn] == listening:
		case socket[inodeColumn] != "0":
			// Only an accepted socket has an inode.
			server.Unread[socket[inodeColumn]] = unread
			server.HasClient = server.HasClient || socket[stateColumn] == established
		case socket[stateColumn] == closeWait && unread > 1:
			// The end of the stream counts as one byte.
			server.HasAbandonedRequest = true
		}
	}
	return servers
}

// HasAdvancedSince reports whether the server has accepted or read anything since an earlier look, which may be nil.
func (s *Server) HasAdvancedSince(earlier *Server) bool {
	if earlier == nil {
		return true
	}
	for inode, unread := range s.Unread {
		if before, wasAccepted := earlier.Unread[inode]; !wasAccepted || unread < before {
			return true
		}
	}
	return false
}

// afterColon parses the hexadecimal number after the colon: the port of an address, or the size of a socket's receive
// queue.
func afterColon(field string) uint64 {
	_, digits, _ := strings.Cut(field, ":")
	number, _ := strconv.ParseUint(digits, 16, 32) // The kernel writes no other form.
	return number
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

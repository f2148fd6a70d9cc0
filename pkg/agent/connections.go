package agent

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

// hasConnections reports whether a client is connected to the port, in any container of the pod.
func hasConnections(procNet fs.FS, port int) bool {
	return len(socketsOn(procNet, port, established, synReceived)) > 0
}

func socketsOn(procNet fs.FS, port int, states ...string) (sockets [][]string) {
	suffix := fmt.Sprintf(":%04X", port)
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := fs.ReadFile(procNet, name) // A kernel without IPv6 has no tcp6.
		for line := range strings.Lines(string(table)) {
			fields := strings.Fields(line)
			if len(fields) > stateColumn && strings.HasSuffix(fields[addressColumn], suffix) && slices.Contains(states, fields[stateColumn]) {
				sockets = append(sockets, fields)
			}
		}
	}
	return sockets
}

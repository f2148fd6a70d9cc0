package agent

import (
	"io/fs"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/sockets"
)

// activity tracks when the function last had a caller. Requests do not pass through the agent, so it relies on the
// kernel's count of the pod's accepted connections, which is far cheaper to read than the list of sockets. The count
// includes connections that are not calls, such as a metrics scrape, but those only make the function seem busier.
type activity struct {
	proc fs.FS
	port int

	// own counts the connections that the agent has accepted, or has made to the function.
	own atomic.Int64

	mu             sync.Mutex
	others         int64
	mayHaveCallers bool
	lastCall       time.Time
}

// reset forgets the connections that the pod has accepted so far, so that those made during a load do not count as calls.
func (a *activity) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.others = sockets.Accepted(a.proc) - a.own.Load()
}

// expectCaller makes the next sample report a call. In a sandbox whose kernel does not count connections, a gateway's
// request for confirmation is the only sign of a caller.
func (a *activity) expectCaller() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mayHaveCallers = true
}

// sample reports whether the function may have had a caller since the previous sample, and the latest time at which it may
// have had one.
func (a *activity) sample() (wasCalled bool, lastCall time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	others := sockets.Accepted(a.proc) - a.own.Load()
	if wasCalled = others > a.others || a.mayHaveCallers; wasCalled {
		a.lastCall, a.mayHaveCallers = time.Now(), others > a.others || sockets.HasConnections(a.proc, a.port)
	}
	a.others = others
	return wasCalled, a.lastCall
}

// ownListener counts the connections that are for the agent.
type ownListener struct {
	net.Listener
	activity *activity
}

func (l ownListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.activity.own.Add(1)
	}
	return conn, err
}

package agent

import (
	"io/fs"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"stoke.dev/stoke/pkg/internal/pod/sockets"
)

// activity knows when the function last had a caller. No call passes the agent, so it goes by the kernel's count
// of the connections that the pod has taken, which is far cheaper to read than their list. Where that misleads,
// as with a metrics scrape, the function only seems busier than it is.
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

// reset forgets the connections that the pod has taken so far, since those of a load are no calls.
func (a *activity) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.others = sockets.Accepted(a.proc) - a.own.Load()
}

// expectCaller is for a sandbox whose kernel keeps no count.
func (a *activity) expectCaller() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mayHaveCallers = true
}

// sample reports whether the function may have had a caller since the last sample, and until when it last may have.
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

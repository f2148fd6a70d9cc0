// Package loader holds the programs that turn a stock Node.js or Python image into a function's
// runtime, and the agent's end of the connection to them.
//
// A loader listens on the function's port, warms itself, and only then connects to the agent. Each message is a line
// of JSON. The loader begins with {"fingerprint": ...}, and the agent sends one Order. The loader may then say what
// it is {"waiting": ...} for, and ends with {} or {"failure": ...}. Any line from the agent after that asks it to
// drain. The loader lives until it gets SIGTERM, or until that connection closes and its callers have left.
package loader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"stoke.dev/stoke/pkg/internal/claim"
)

const (
	// AgentEnv names the variable with the loopback host:port where the agent listens for its loader.
	AgentEnv = "STOKE_AGENT"
	// PortEnv names the variable with the port on which the loader serves the function.
	PortEnv = "STOKE_PORT"
	// HostEnv names the variable with the address at which gateways call the function. A program that listens
	// on loopback alone must not count as ready.
	HostEnv = "STOKE_HOST"
	// BindEnv names the variable with the one IPv4 address on which a Node.js or Python loader listens.
	// Without it, as in a pod, it listens on all.
	BindEnv = "STOKE_BIND"
)

// maxAnswerBytes bounds what user code, which shares the loader's process, can make the agent hold.
const maxAnswerBytes = 64 << 10

// Order tells a loader which function to become.
type Order struct {
	// Dir is the absolute path of the code.
	Dir string `json:"dir"`
	// Entry's handler is "file:name", "file", or "" for the runtime's defaults.
	claim.Entry
	// CacheDir, if set, has what an earlier load of the same code saved. With SaveCache it is empty, and the loader
	// fills it before it answers.
	CacheDir  string `json:"cacheDir,omitempty"`
	SaveCache bool   `json:"saveCache,omitempty"`
	// Env is set before the code is imported.
	Env map[string]string `json:"env,omitempty"`
	// LingerSeconds is how long a loader that has lost its agent waits for its callers to leave.
	LingerSeconds float64 `json:"lingerSeconds"`
}

// LoadError says why a function's code did not load.
type LoadError struct {
	// Message is one line, with the error and its file:line relative to the Order's Dir.
	Message string `json:"message"`
	// Log is at most 2 KiB of the trace, without the loader's own frames.
	Log string `json:"log,omitempty"`
}

func (f *LoadError) Error() string { return f.Message }

// message is any line that a loader sends.
type message struct {
	Fingerprint string     `json:"fingerprint,omitempty"`
	Waiting     string     `json:"waiting,omitempty"`
	Failure     *LoadError `json:"failure,omitempty"`
}

// Loader is a warm runtime that takes one Order.
type Loader struct {
	conn        net.Conn
	fingerprint string
	waiting     atomic.Pointer[string]
	ordered     atomic.Bool
	serving     atomic.Bool
	outcome     chan error
	done        chan struct{}
}

// Accept waits for a loader to connect, which it does once it is warm.
func Accept(l net.Listener) (*Loader, error) {
	conn, err := l.Accept()
	if err != nil {
		return nil, err
	}
	var greeting message
	messages := json.NewDecoder(io.LimitReader(conn, maxAnswerBytes))
	if err := messages.Decode(&greeting); err != nil {
		return nil, errors.Join(fmt.Errorf("reading the loader's greeting: %w", err), conn.Close())
	}
	loader := &Loader{conn: conn, fingerprint: greeting.Fingerprint, outcome: make(chan error, 1), done: make(chan struct{})}
	go loader.watch(messages)
	return loader, nil
}

// Fingerprint names the interpreter's build, as far as that decides which start-up caches it can use. It is empty
// for a loader that has no use for one.
func (l *Loader) Fingerprint() string { return l.fingerprint }

func (l *Loader) watch(messages *json.Decoder) {
	defer close(l.done)
	defer l.conn.Close()

	var got message
	for isWaiting := true; isWaiting; {
		got = message{}
		if err := messages.Decode(&got); err != nil {
			l.outcome <- &LoadError{Message: "the runtime exited while loading the code; it may have crashed or run out of memory"}
			return
		}
		if isWaiting = got.Waiting != ""; isWaiting {
			l.waiting.Store(new(got.Waiting))
		}
	}
	if got.Failure != nil {
		l.outcome <- got.Failure
	} else {
		l.serving.Store(true)
		l.outcome <- nil
	}
	// However the stream ends, the runtime has gone.
	_, _ = io.Copy(io.Discard, l.conn)
}

// Load returns nil once the function's port serves the handler, a *LoadError if the code fails or
// the runtime exits, and ctx.Err() if ctx ends first and the loader has given no cause. After a LoadError a runtime that is still
// alive answers 503 until Close.
func (l *Loader) Load(ctx context.Context, o Order) error {
	if l.ordered.Swap(true) {
		return errors.New("the loader has already taken an order")
	}
	// A large order can block, so it is sent aside. If that fails, watch sees the broken connection.
	go func() { _ = json.NewEncoder(l.conn).Encode(o) }()
	select {
	case err := <-l.outcome:
		return err
	case <-ctx.Done():
		if waiting := l.waiting.Load(); waiting != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return &LoadError{Message: *waiting}
		}
		return ctx.Err()
	}
}

// Drain has a loader that serves close each connection after its next reply, so that no caller stays on one.
func (l *Loader) Drain() {
	if l.serving.Load() {
		_, _ = io.WriteString(l.conn, "drain\n") // It fails only if the runtime has gone.
	}
}

// Done is closed when the runtime has gone, or has been dismissed by Close.
func (l *Loader) Done() <-chan struct{} { return l.done }

// Close makes the runtime exit. It may be called more than once, and after the runtime has gone.
func (l *Loader) Close() error {
	if err := l.conn.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

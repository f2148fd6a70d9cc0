package collect

import (
	"time"

	"golang.org/x/time/rate"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
)

// Rate is a token bucket.
type Rate struct{ PerSecond, Burst int }

func (r Rate) limiter() *rate.Limiter { return rate.NewLimiter(rate.Limit(r.PerSecond), r.Burst) }

// Limits bound what collecting logs costs the nodes, the API server, the controller and the store.
type Limits struct {
	// A pod may always write at PodBytes, so that a neighbour's flood costs it no line. What it writes beyond that must fit
	// both FunctionBytes and NamespaceBytes. A backlog is read at the same rates.
	PodBytes, FunctionBytes, NamespaceBytes Rate

	// CutOff is the least time for which the log of a pod that has passed those rates is not read.
	CutOff time.Duration

	// StreamsPerNode and Streams limit the logs that are followed. Each takes one of the 128 inotify instances that many
	// nodes allow root, and that kubectl logs and the container runtime need too. Pods that are ending get as many again.
	StreamsPerNode, Streams int

	// Quiet is how long a followed log must be silent before any pod that has lines may take its place.
	Quiet time.Duration

	// PollInterval is how often a log that is not followed is checked for new lines.
	PollInterval time.Duration

	// Opens and Polls pace the requests for logs. A pod that has just ended waits for neither.
	Opens, Polls Rate

	// These bound the bytes that wait for the store.
	PodBuffer, NamespaceBuffer, Buffer int64

	// BlockedReaders is how many ending pods may keep a request open for longer than Stall while those buffers are full. Each
	// holds a line and its streams' receive buffers, of up to 512 KiB together.
	BlockedReaders int64

	// Linger is how long a line waits for others to share its write. It delays nothing that a user sees, because the command
	// line reads the newest lines from the pod.
	Linger time.Duration

	// Stall is how long a running pod's stream stays open while there is no room for its lines.
	Stall time.Duration

	// Retry is the first pause after a failure, and the interval at which an ending pod is polled.
	Retry time.Duration

	// DrainTimeout is how long the lines of a deleted pod wait for the store.
	DrainTimeout time.Duration

	// StoreStartTime is how long a new controller reads logs although it has never reached the store. An upgrade restarts both,
	// and replaces functions' pods meanwhile.
	StoreStartTime time.Duration

	// ShutdownTimeout is how long the lines in memory wait for the store when the process is ending.
	ShutdownTimeout time.Duration
}

// DefaultLimits are the limits outside tests.
var DefaultLimits = Limits{
	PodBytes: Rate{PerSecond: 2 << 10, Burst: 256 << 10},
	// The burst takes a whole log file of the kubelet's default size. It does not take a line that never ends.
	FunctionBytes:  Rate{PerSecond: 256 << 10, Burst: podlog.MaxAwaitedBytes},
	NamespaceBytes: Rate{PerSecond: 1 << 20, Burst: 64 << 20},
	CutOff:         10 * time.Second,

	StreamsPerNode: 32,
	Streams:        2000,
	Quiet:          30 * time.Second,
	PollInterval:   10 * time.Second,
	Opens:          Rate{PerSecond: 50, Burst: 200},
	Polls:          Rate{PerSecond: 20, Burst: 20},

	PodBuffer:       512 << 10,
	NamespaceBuffer: 8 << 20,
	Buffer:          32 << 20,
	BlockedReaders:  64,
	Linger:          5 * time.Second,
	Stall:           5 * time.Second,
	Retry:           time.Second,
	DrainTimeout:    10 * time.Minute,
	StoreStartTime:  10 * time.Minute,
	ShutdownTimeout: 2 * time.Second,
}

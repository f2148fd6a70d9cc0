package collect

import (
	"errors"
	"math"
	"time"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
)

const (
	// maxRetryFactor limits the back-off after failures to this many times Limits.Retry.
	maxRetryFactor = 10

	// briefFailures is how many failures in a row may still be a passing fault. After more, a pod's retries wait among the polls,
	// so that a lost node's pods delay no new pod.
	briefFailures = 3

	untilChange = time.Duration(math.MaxInt64)
)

// errInterrupted means that a read gave way to a change of its pod, or to another pod's stream.
var errInterrupted = errors.New("the read was interrupted")

// noRoomError means that the buffer had no room for a line of this size.
type noRoomError int

func (noRoomError) Error() string { return "the store is not keeping up" }

// readResult is how a read ended.
type readResult struct {
	state       State
	err         error
	wasFollowed bool

	// failures is how many reads in a row had failed before this one.
	failures int

	// hasReadTail says that a cut-off has already been ended early in this state.
	hasReadTail bool
}

// nextStep is what a reader does before it reads again. A change of the pod's state ends any wait.
type nextStep struct {
	pause      time.Duration
	isJittered bool

	// roomFor is how many bytes the buffer must have room for.
	roomFor int

	// readsTail says that a cut-off is ended at once, to get the last lines of a container that has exited.
	readsTail bool

	// isRetry says that the read counts as a failure.
	isRetry bool
}

func decideNext(limits Limits, read readResult) nextStep {
	flood, isFlood := errors.AsType[floodError](read.err)
	bytes, isFull := errors.AsType[noRoomError](read.err)
	isRemoved := podlog.IsAbsent(read.err) || podlog.IsFromKubelet(read.err)
	switch {
	case errors.Is(read.err, errInterrupted):
		return nextStep{}
	case isFull:
		return nextStep{roomFor: int(bytes)}
	case isFlood && !read.state.IsRunning && !read.hasReadTail:
		return nextStep{readsTail: true}
	case isFlood && read.state.IsTerminating:
		return nextStep{pause: max(limits.Retry, flood.overdraft)}
	case isFlood:
		return nextStep{pause: limits.cutOffFor(flood)}
	case isRemoved && !read.state.IsRunning && read.failures >= briefFailures:
		// An evicted pod may stay for days after its container has gone.
		return nextStep{pause: untilChange}
	case read.err != nil:
		return nextStep{pause: time.Duration(min(read.failures+1, maxRetryFactor)) * limits.Retry, isJittered: true, isRetry: true}
	case !read.state.IsRunning:
		return nextStep{pause: untilChange}
	case read.wasFollowed || read.state.IsTerminating:
		return nextStep{pause: limits.Retry}
	default:
		return nextStep{pause: limits.PollInterval, isJittered: true}
	}
}

// cutOffFor is longer after a huge line. Otherwise a pod that writes no newline would be downloaded at several times the rate.
func (l Limits) cutOffFor(flood floodError) time.Duration { return max(l.CutOff, flood.overdraft) }

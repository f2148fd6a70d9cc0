package collect

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage"
)

const (
	// linesAfterCutOff is how far back a log is read when its cut-off ends. It is enough for the trace of a crash.
	linesAfterCutOff = 100

	// endingLinger replaces Limits.Linger once a pod is ending, so that its lines are in the store when it has gone.
	endingLinger = 100 * time.Millisecond

	// pollTimeout ends a poll of a node that has stopped answering.
	pollTimeout = time.Minute

	// maxRetryFactor limits the back-off after failures to this many times Limits.Retry.
	maxRetryFactor = 10

	// briefFailures is how many failures in a row may still be a passing fault. After more, a pod's retries wait among the polls,
	// so that a lost node's pods delay no new pod.
	briefFailures = 3

	untilChange = time.Duration(math.MaxInt64)
)

// errInterrupted means that a read gave way to news of its pod, or to another pod's stream.
var errInterrupted = errors.New("the read was interrupted")

// noRoomError means that the buffer had no room for a line of this size.
type noRoomError int

func (noRoomError) Error() string { return "the store is not keeping up" }

// reader moves a pod's lines from the kubelet to the buffer.
type reader struct {
	*job
	log       *podlog.Reader
	allowance allowance

	// isCutOff says that the lines since the position are to be skipped.
	isCutOff         bool
	restartsAtCutOff int32

	// readTailIn is the last state in which a dead container's cut-off was ended at once, to get its last lines.
	readTailIn State

	// isComplete says that the log has been read up to the end of its container.
	isComplete bool

	// polled is what the last poll found to be the time of the newest line.
	polled   *time.Time
	failures int
}

func (r *reader) run(ctx context.Context) {
	seen := r.current()
	if !seen.isEnding() {
		// Without the position, a new leader would download every log from its start. An ending pod cannot wait for it, and
		// the writer drops any lines that are read again.
		select {
		case <-r.located:
		case <-seen.lasts.Done():
		}
	}
	for isNews := seen.isEnding(); ctx.Err() == nil; isNews = false {
		now := r.current()
		if now.isGone {
			r.noteEnd(ctx)
			return
		}
		isNews, seen = isNews || now.State != seen.State, now
		isFollowed, err := r.read(ctx, seen, isNews)
		r.buffer.flush()
		sleep(seen.lasts, r.settle(ctx, seen, isFollowed, err))
	}
}

// read follows the log if the node has room for another stream, and otherwise reads what is there. After news of the pod it
// does not wait for its turn, because the log may be about to go.
func (r *reader) read(ctx context.Context, seen observation, isNews bool) (isFollowed bool, _ error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.log.Since = time.Now().Add(-r.Settings().LogRetention)
	r.log.Position = podlog.Later(r.log.Position, *r.stored.Load())

	if seen.IsRunning {
		var release func()
		if release, isFollowed = r.streams.admit(r.job, stop); isFollowed {
			defer release()
		}
	}
	turns, isPoll := r.opens, !isFollowed && !seen.isEnding()
	if isPoll || r.failures > briefFailures {
		turns = r.polls
	}
	if !isNews && turns.Wait(seen.lasts) != nil {
		return false, errInterrupted
	}
	if isPoll {
		return false, r.poll(ctx, seen, isNews)
	}
	err := r.copy(ctx, seen, isFollowed)
	if err != nil && ctx.Err() != nil {
		err = errInterrupted
	}
	return isFollowed, err
}

// poll reads the log only if its last line has changed.
func (r *reader) poll(ctx context.Context, seen observation, isNews bool) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	r.isComplete = false
	latest, err := r.log.Latest(ctx)
	if err != nil || r.polled != nil && latest.Equal(*r.polled) && !isNews {
		return err
	}
	if err = r.copy(ctx, seen, false); err == nil {
		r.polled = &latest
	}
	return err
}

func (r *reader) copy(ctx context.Context, seen observation, follow bool) error {
	options := podlog.Options{Follow: follow}
	if r.isCutOff {
		options.Tail = linesAfterCutOff
		// The last lines of a container that has ended matter most, whatever came before them.
		if !seen.IsRunning || seen.Restarts > r.restartsAtCutOff {
			r.allowance.pod = r.Limits.PodBytes.limiter()
		}
	}
	err := r.log.Read(ctx, options, func(line podlog.Line) error { return r.accept(ctx, line) })
	if err == nil || ctx.Err() != nil {
		r.isCutOff = false
	}

	// A followed log also ends with the kubelet's error if the container is removed just after its last line was sent.
	isFromKubelet := podlog.IsFromKubelet(err)
	if err == nil || isFromKubelet && follow {
		r.isComplete = follow || !seen.IsRunning
	} else if !isFromKubelet && !podlog.IsAbsent(err) {
		r.isComplete = false
	}
	return err
}

// accept puts a line in the buffer or, if the pod has used up its allowance, a notice in its place.
func (r *reader) accept(ctx context.Context, line podlog.Line) error {
	r.lastLineAt.Store(new(time.Now()))
	if !line.Time.After(*r.stored.Load()) {
		return nil
	}
	flood := r.allowance.spend(storage.LogLineBytes(line) + line.Omitted)
	if flood != nil {
		line = podlog.Notice(line.Time, fmt.Sprintf("The stored log is cut off here for up to %s, because %s.", r.Limits.CutOff, flood))
	}
	if err := r.add(ctx, line); err != nil {
		return err
	}
	if r.isCutOff = flood != nil; r.isCutOff {
		r.log.Position, r.restartsAtCutOff = line.Time, r.current().Restarts
		r.metrics.countGap(ctx, causeFlood)
	}
	return flood
}

// add waits for room in the buffer. For a running pod it soon gives up, since the kubelet keeps the lines, and an open stream
// would fill buffers in the API server. For a pod that is ending, the open stream is all that keeps them.
func (r *reader) add(ctx context.Context, line podlog.Line) error {
	bytes := storage.LogLineBytes(line)
	for r.buffer.reserve(ctx, bytes, r.Limits.Stall) != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if !r.current().isEnding() {
			return noRoomError(bytes)
		}
	}
	linger := r.Limits.Linger
	if r.current().isEnding() {
		linger = endingLinger
	}
	r.buffer.add(line, linger)
	return nil
}

// settle returns how long to pause after a read, unless the pod's state changes first.
func (r *reader) settle(ctx context.Context, seen observation, isFollowed bool, err error) time.Duration {
	failures := r.failures
	r.failures = 0
	_, isFlood := errors.AsType[floodError](err)
	bytes, isFull := errors.AsType[noRoomError](err)
	isRemoved := podlog.IsAbsent(err) || podlog.IsFromKubelet(err)
	switch {
	case errors.Is(err, errInterrupted):
		return 0
	case isFull:
		if r.buffer.reserve(seen.lasts, int(bytes), 0) == nil {
			release(r.buffer.room, int(bytes))
		}
		return 0
	case isFlood && !seen.IsRunning && r.readTailIn != seen.State:
		r.readTailIn = seen.State
		return 0
	case isFlood && seen.IsDoomed:
		return r.Limits.Retry
	case isFlood:
		return r.Limits.CutOff
	case isRemoved && !seen.IsRunning && failures >= briefFailures:
		// An evicted pod may stay for days after its container has gone.
		return untilChange
	case err != nil:
		if !podlog.IsAbsent(err) && !seen.isEnding() && seen.lasts.Err() == nil && ctx.Err() == nil {
			r.readWarnings.Do(func() {
				r.Logger.Warnw("A pod's log cannot be read, and is tried again", "pod", r.key.String(), zap.Error(err))
			})
		}
		r.failures = failures + 1
		return wait.Jitter(time.Duration(min(r.failures, maxRetryFactor))*r.Limits.Retry, 0.2)
	case !seen.IsRunning:
		return untilChange
	case isFollowed || seen.IsDoomed:
		return r.Limits.Retry
	default:
		return wait.Jitter(r.Limits.PollInterval, 0.2)
	}
}

// noteEnd says in the log if the pod went before its end was read.
func (r *reader) noteEnd(ctx context.Context) {
	if r.isComplete || r.isCutOff {
		return
	}
	at := podlog.Later(r.log.Position, *r.stored.Load()).Add(time.Nanosecond)
	r.metrics.countGap(ctx, causeRemoved)
	_ = r.add(ctx, podlog.Notice(podlog.Later(at, time.Now()), "Lines may be missing here: the pod was removed before the end of its log was read.")) // It fails only if the job has ended.
}

package collect

import (
	"sync"
	"time"

	"go.uber.org/zap"
)

// reachability says whether this process has ever reached the store. A cluster may have none, and lines that were read there
// would only fill the buffers.
type reachability struct {
	since time.Time
	probe sync.Once

	// tried is closed after the first attempt, and reached after the first that succeeds.
	tried, reached chan struct{}
}

func (c *Collector) probeStore() {
	markTried := sync.OnceFunc(func() { close(c.reachability.tried) })
	defer markTried()
	for c.ctx.Err() == nil {
		err := c.Store.Connect(c.ctx)
		if err == nil {
			close(c.reachability.reached)
			return
		}
		markTried()
		c.writeWarnings.Do(func() { c.Logger.Warnw("The store has not been reached yet, so no logs are stored", zap.Error(err)) })
		sleep(c.ctx, c.Limits.Retry)
	}
}

// awaitStore reports false if the pod goes, or the job is stopped, before the store has ever been reached.
func (j *job) awaitStore() bool {
	j.reachability.probe.Do(func() { go j.probeStore() })
	if time.Since(j.reachability.since) < j.Limits.StoreStartTime {
		return true
	}
	<-j.reachability.tried
	for {
		seen := j.current()
		select {
		case <-j.reachability.reached:
			return true
		default:
		}
		if seen.isGone {
			j.metrics.countGap(j.writing, causeStore)
		}
		if seen.isGone || j.reading.Err() != nil {
			return false
		}
		select {
		case <-j.reachability.reached:
		case <-seen.ctx.Done():
		}
	}
}

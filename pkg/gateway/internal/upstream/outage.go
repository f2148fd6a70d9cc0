package upstream

import (
	"context"
	"sync/atomic"
	"time"
)

// lastingOutage is longer than a pod that has crashed or is draining stays listed as ready.
const lastingOutage = 10 * time.Second

// Outage is a run of calls to one pod that got no connection, or lost it with no reply.
type Outage struct{ run atomic.Pointer[failures] }

type failures struct{ first, last time.Time }

// note records the outcome of a call. A call that was cancelled or timed out is ignored, since the pod may not be at
// fault.
func (o *Outage) note(ctx context.Context, err error) {
	switch run := o.run.Load(); {
	case err == nil && run != nil:
		o.End()
	case err == nil || ctx.Err() != nil:
	case run == nil || time.Since(run.last) >= lastingOutage:
		o.run.Store(&failures{time.Now(), time.Now()})
	default:
		o.run.Store(&failures{run.first, time.Now()})
	}
}

// End forgets the failures so far.
func (o *Outage) End() { o.run.Store(nil) }

// IsLasting reports whether every call has failed for longer than a pod that crashed would still be listed as ready.
func (o *Outage) IsLasting() bool {
	run := o.run.Load()
	return run != nil && run.last.Sub(run.first) > lastingOutage && time.Since(run.last) < lastingOutage
}

// Package idlememory gives memory back to the node after a burst of transfers. NATS keeps large buffers in pools,
// which an idle Go process would hold for many minutes.
package idlememory

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// interval is longer than JetStream caches a block that it has read.
	interval = 15 * time.Second

	// A process is idle if it allocates less than idleBytes in an interval, and has had a burst if it has allocated
	// burstBytes since it last gave memory back.
	idleBytes  = 1 << 20
	burstBytes = 8 << 20
)

// Release returns memory to the operating system whenever the process goes idle after a burst, until ctx ends.
func Release(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var previous, released uint64
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if allocated-previous < idleBytes && allocated-released > burstBytes {
			// Two collections are needed, because a sync.Pool drops a buffer only at the second. FreeOSMemory runs the
			// second.
			runtime.GC()
			debug.FreeOSMemory()
			released = allocated
		}
		previous = allocated
	}
}

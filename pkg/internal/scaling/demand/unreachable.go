package demand

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// unreachableTTL is how long a service counts as unreachable after a report says so. It must cover the gaps between calls,
// because a gateway reports on a service only while it has calls for it.
const unreachableTTL = 15 * time.Second

// Unreachable tracks the services whose pods are ready, but which some gateway cannot connect to.
type Unreachable struct {
	mu     sync.Mutex
	until  map[types.UID]time.Time
	notify func(types.NamespacedName)
}

// OnOutage sets the function that is called when a service becomes unreachable.
func (u *Unreachable) OnOutage(notify func(types.NamespacedName)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.notify = notify
}

// Record notes a gateway's count.
func (u *Unreachable) Record(count Count, now time.Time) {
	if !count.Unreachable {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.until == nil {
		u.until = map[types.UID]time.Time{}
	}
	isNew := !now.Before(u.until[count.UID])
	if u.until[count.UID] = now.Add(unreachableTTL); isNew && u.notify != nil {
		maps.DeleteFunc(u.until, func(_ types.UID, until time.Time) bool { return until.Before(now) })
		u.notify(count.Service)
	}
}

// For returns for how much longer a service counts as unreachable, or 0.
func (u *Unreachable) For(service types.UID, now time.Time) time.Duration {
	u.mu.Lock()
	defer u.mu.Unlock()
	return max(u.until[service].Sub(now), 0)
}

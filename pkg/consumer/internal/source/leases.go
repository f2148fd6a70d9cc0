package source

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// leases are the unacknowledged messages of a broker that hands a message out again unless it hears from its holder. T is what
// the broker wants to hear for one message.
type leases[T any] struct {
	mu     sync.Mutex
	byID   map[string]*lease[T]
	issued uint64
}

type lease[T any] struct {
	handle  T
	order   uint64
	renewed time.Time
}

// add returns false for a message that is held already. Its lease has then lapsed, and only the new handle is valid.
func (l *leases[T]) add(id string, handle T) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.byID[id]; held != nil {
		held.handle = handle
		return false
	}
	if l.byID == nil {
		l.byID = map[string]*lease[T]{}
	}
	l.issued++
	l.byID[id] = &lease[T]{handle: handle, order: l.issued, renewed: time.Now()}
	return true
}

func (l *leases[T]) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.byID)
}

// remove ends the messages' leases, and returns their handles.
func (l *leases[T]) remove(messages []*Message) []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	handles := make([]T, len(messages))
	for i, m := range messages {
		handles[i] = l.byID[m.ID].handle
		delete(l.byID, m.ID)
	}
	return handles
}

// renew returns all handles, in the order of their arrival, if any lease is as old as age. Renewed together, they also lapse in that
// order, and so reach the next consumer in it.
func (l *leases[T]) renew(age time.Duration) (handles []T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all, now := slices.Collect(maps.Values(l.byID)), time.Now()
	if !slices.ContainsFunc(all, func(held *lease[T]) bool { return now.Sub(held.renewed) >= age }) {
		return nil
	}
	slices.SortFunc(all, func(a, b *lease[T]) int { return cmp.Compare(a.order, b.order) })
	for _, held := range all {
		held.renewed, handles = now, append(handles, held.handle)
	}
	return handles
}

// awaitLapse waits until the messages that an earlier consumer has left are due again. Newer messages of their keys would otherwise
// be delivered first.
func (c Config) awaitLapse(ctx context.Context, left int64, lease time.Duration) error {
	if left <= 0 || lease == 0 || !c.IsOrdered() {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(lease + c.Lease/10):
		return nil
	}
}

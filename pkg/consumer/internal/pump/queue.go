package pump

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/consumer/internal/event"
	"stoke.dev/stoke/pkg/consumer/internal/source"
)

// maxBatchBytes ends a batch early, so that large messages make no call that is a hundred times larger.
const maxBatchBytes = 6 << 20

// item is an event that has not been finished.
type item struct {
	*event.Event
	arrived time.Time

	// attempts have been made. uncounted of them failed, or were wasted, because of another event in the batch.
	attempts, uncounted int32

	// isAlone keeps the item out of batches with others.
	isAlone bool

	// isWithdrawn is set on an item that must not be sent again, and isGone once it has left the queue.
	isWithdrawn, isGone bool
}

// lane has the items of one key, in order. It is in one call at most, and only its first items can be.
type lane struct {
	key       string
	items     []*item
	isCalling bool
}

// portion is the part of a call that comes from one lane.
type portion struct {
	lane  *lane
	items []*item

	// finished counts the first items, which have succeeded or are dead letters. The others are due again after delay.
	finished int
	delay    time.Duration
}

// queue decides which events go into the next call. It has no lock, and reads no clock.
type queue struct {
	batchSize   int
	batchWindow time.Duration

	lanes sets.Set[*lane]
	byKey map[string]*lane

	// ready has the lanes that are neither in a call nor waiting for a retry, longest waiting first. One that has been
	// withdrawn is left there, empty.
	ready []*lane
}

func newQueue(batchSize int, batchWindow time.Duration) *queue {
	return &queue{batchSize: batchSize, batchWindow: batchWindow, lanes: sets.New[*lane](), byKey: map[string]*lane{}}
}

// add gives an item with no key a lane of its own.
func (q *queue) add(it *item, key string) {
	l := q.byKey[key]
	if l == nil {
		l = &lane{key: key}
		if q.lanes.Insert(l); key != "" {
			q.byKey[key] = l
		}
		q.wake(l)
	}
	l.items = append(l.items, it)
}

// wake makes a lane ready.
func (q *queue) wake(l *lane) { q.ready = append(q.ready, l) }

// take returns the next call. If there is none yet because a batch may still fill, it returns how long that may take.
func (q *queue) take(now time.Time) (call []portion, wait time.Duration) {
	count, bytes, passed, isFull, oldest := 0, 0, 0, false, now
	for ; passed < len(q.ready) && !isFull; passed++ {
		l, n := q.ready[passed], 0
		if len(l.items) > 0 && l.items[0].isAlone && count > 0 {
			isFull = true
			break
		}
		for ; n < len(l.items) && !isFull && (count == 0 || !l.items[n].isAlone); n++ {
			count, bytes = count+1, bytes+len(l.items[n].Data)
			isFull = count == q.batchSize || bytes >= maxBatchBytes || l.items[n].isAlone
		}
		if n > 0 {
			call = append(call, portion{lane: l, items: l.items[:n:n]})
			if l.items[0].arrived.Before(oldest) {
				oldest = l.items[0].arrived
			}
		}
	}
	if wait = q.batchWindow - now.Sub(oldest); count > 0 && !isFull && wait > 0 {
		return nil, wait
	}
	clear(q.ready[:passed])
	q.ready = q.ready[passed:]
	for _, p := range call {
		p.lane.isCalling = true
	}
	return call, 0
}

// release ends a portion's call, and returns the withdrawn items that it drops. Unless the lane is then empty, the caller must wake it.
func (q *queue) release(p portion, mayHaveWithdrawn bool) (dropped []*item) {
	for _, it := range p.items[:p.finished] {
		it.isGone = true
	}
	clear(p.lane.items[:p.finished])
	p.lane.items, p.lane.isCalling = p.lane.items[p.finished:], false
	if mayHaveWithdrawn || len(p.lane.items) == 0 {
		return q.prune(p.lane)
	}
	return nil
}

// withdraw marks the items that match. It returns those that it has dropped, and those that release will drop or finish.
func (q *queue) withdraw(matches func(*source.Message) bool) (dropped, inCalls []*item) {
	for l := range q.lanes {
		for _, it := range l.items {
			if matches(it.Message) {
				if it.isWithdrawn = true; l.isCalling {
					inCalls = append(inCalls, it)
				}
			}
		}
		if !l.isCalling {
			dropped = append(dropped, q.prune(l)...)
		}
	}
	return dropped, inCalls
}

// prune drops a lane's withdrawn items, and the lane if it is then empty.
func (q *queue) prune(l *lane) (dropped []*item) {
	l.items = slices.DeleteFunc(l.items, func(it *item) bool {
		if it.isWithdrawn {
			it.isGone, dropped = true, append(dropped, it)
		}
		return it.isWithdrawn
	})
	if len(l.items) == 0 {
		q.lanes.Delete(l)
		delete(q.byKey, l.key)
	}
	return dropped
}

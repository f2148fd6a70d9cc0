package source

import (
	"encoding/json"
	"slices"

	"github.com/cespare/xxhash/v2"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
)

// ledgerPages is how many parts a checkpoint has, so that a change rewrites only one. Each is a JSON object from names to states.
// This number and that form are a stored format.
const ledgerPages = 16

// state identifies one state of an object. It is zero for a name that no object has.
type state struct {
	UID string `json:"uid"`

	// Version is empty for an object whose first event has been sent, but is not acknowledged.
	Version string `json:"version,omitempty"`
}

// change is an event that is due. Its body is nil for a deletion that no watch saw.
type change struct {
	state
	name string
	verb watch.EventType
	body []byte
}

// ledger compares what a watch sees with what has been delivered. An object has one change out at a time, and a later state takes
// the place of one that is still waiting.
type ledger struct {
	byName map[string]*account

	// ready has the accounts with a change waiting and none out, longest waiting first.
	ready []*account

	// dirty has the pages whose delivered states have changed since they were saved.
	dirty sets.Set[int]
}

// account is what is known of one name.
type account struct {
	seen, delivered state

	// waiting has one change for each object that has had the name. The first may be out.
	waiting []*change
	isOut   bool
}

func newLedger() *ledger { return &ledger{byName: map[string]*account{}, dirty: sets.New[int]()} }

func pageOf(name string) int { return int(xxhash.Sum64String(name) % ledgerPages) }

// load takes a page that has been saved, or nothing.
func (l *ledger) load(page []byte) error {
	var states map[string]state
	if err := json.Unmarshal(page, &states); err != nil && len(page) > 0 {
		return err
	}
	for name, delivered := range states {
		l.byName[name] = &account{seen: delivered, delivered: delivered}
	}
	return nil
}

// unsaved returns the pages that have changed, and takes them for saved. With all, it adds every page that has an object.
func (l *ledger) unsaved(all bool) map[int][]byte {
	if !all && len(l.dirty) == 0 {
		return nil
	}
	var states [ledgerPages]map[string]state
	for name, a := range l.byName {
		if page := pageOf(name); a.delivered.UID != "" && (all || l.dirty.Has(page)) {
			if states[page] == nil {
				states[page] = map[string]state{}
			}
			states[page][name] = a.delivered
		}
	}
	pages := map[int][]byte{}
	for page := range ledgerPages {
		if states[page] != nil || l.dirty.Has(page) {
			pages[page], _ = json.Marshal(states[page]) // Strings can always be encoded.
		}
	}
	l.dirty.Clear()
	return pages
}

// observe takes an object as a list or a watch has shown it.
func (l *ledger) observe(name string, now state, body []byte, isDeleted bool) {
	if l.byName[name] == nil {
		l.byName[name] = &account{}
	}
	a := l.byName[name]
	if a.seen.UID != "" && a.seen.UID != now.UID {
		l.push(a, &change{state: a.seen, name: name, verb: watch.Deleted})
	}
	if isDeleted {
		l.push(a, &change{state: now, name: name, verb: watch.Deleted, body: body})
		a.seen = state{}
	} else if a.seen != now {
		l.push(a, &change{state: now, name: name, verb: watch.Added, body: body})
		a.seen = now
	}
}

// keepOnly takes the names in a whole list. Any other object was deleted while nothing watched.
func (l *ledger) keepOnly(names sets.Set[string]) {
	for name, a := range l.byName {
		if a.seen.UID != "" && !names.Has(name) {
			l.observe(name, a.seen, nil, true)
		}
	}
}

func (l *ledger) push(a *account, c *change) {
	last := len(a.waiting) - 1
	if isLastOut := a.isOut && last == 0; last >= 0 && !isLastOut && a.waiting[last].UID == c.UID {
		a.waiting[last] = c
		return
	}
	if a.waiting = append(a.waiting, c); len(a.waiting) == 1 {
		l.ready = append(l.ready, a)
	}
}

// take returns up to count changes. If they have new objects, the ledger must be saved before they are sent.
func (l *ledger) take(count int) (changes []*change, hasNewObjects bool) {
	count = min(count, len(l.ready))
	for _, a := range l.ready[:count] {
		c := a.waiting[0]
		switch {
		case c.verb == watch.Deleted:
		case a.delivered.UID != c.UID:
			a.delivered, hasNewObjects = state{UID: c.UID}, true
			l.dirty.Insert(pageOf(c.name))
		case a.delivered.Version != "":
			c.verb = watch.Modified
		}
		a.isOut, changes = true, append(changes, c)
	}
	l.ready = slices.Delete(l.ready, 0, count)
	return changes, hasNewObjects
}

func (l *ledger) acknowledge(c *change) {
	a := l.byName[c.name]
	if a.delivered = c.state; c.verb == watch.Deleted {
		a.delivered = state{}
	}
	l.dirty.Insert(pageOf(c.name))
	a.isOut, a.waiting = false, slices.Delete(a.waiting, 0, 1)
	if len(a.waiting) > 0 {
		l.ready = append(l.ready, a)
	} else if a.seen.UID == "" {
		delete(l.byName, c.name)
	}
}

func (l *ledger) lag() (lag int64) {
	for _, a := range l.byName {
		lag += int64(len(a.waiting))
	}
	return lag
}

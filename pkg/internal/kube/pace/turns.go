package pace

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Turns lets objects do something costly one after another. Each namespace has a line of its own, so one
// tenant's large rollout delays no other. The zero value is ready to use.
type Turns struct {
	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	waiting  []string
	lastTurn time.Time
}

// Wait returns how long a key must wait for its turn, or 0 if it may go now. It keeps its place however
// often it asks. Turns are given an interval apart.
func (t *Turns) Wait(key types.NamespacedName, now time.Time, interval time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lines == nil {
		t.lines = map[string]*line{}
	}
	maps.DeleteFunc(t.lines, func(_ string, l *line) bool { return len(l.waiting) == 0 && now.Sub(l.lastTurn) >= interval })
	l := t.lines[key.Namespace]
	if l == nil {
		t.lines[key.Namespace] = &line{lastTurn: now}
		return 0
	}

	place := slices.Index(l.waiting, key.Name)
	if place < 0 {
		place, l.waiting = len(l.waiting), append(l.waiting, key.Name)
	}
	if wait := l.lastTurn.Add(time.Duration(place+1) * interval).Sub(now); wait > 0 {
		return wait
	}
	l.waiting, l.lastTurn = slices.Delete(l.waiting, place, place+1), now
	return 0
}

// Forget gives up a key's place.
func (t *Turns) Forget(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.lines[key.Namespace]; l != nil {
		l.waiting = slices.DeleteFunc(l.waiting, func(name string) bool { return name == key.Name })
	}
}

// ForgetAll gives up the places of the keys that match.
func (t *Turns) ForgetAll(matches func(types.NamespacedName) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for namespace, l := range t.lines {
		l.waiting = slices.DeleteFunc(l.waiting, func(name string) bool { return matches(types.NamespacedName{Namespace: namespace, Name: name}) })
	}
}

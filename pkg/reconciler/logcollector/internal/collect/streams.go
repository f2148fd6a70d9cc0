package collect

import (
	"context"
	"math"
	"sync"
	"time"
)

// A pod is clearly busier than another if it has busierFactor times the recent bytes, and busierMargin more. Pods that are
// about as busy would otherwise keep displacing each other.
const (
	busierFactor = 4
	busierMargin = 64 << 10
)

// streams decides whose logs are followed. The others are polled.
type streams struct {
	limits Limits

	mu     sync.Mutex
	byNode map[string]map[*job]context.CancelFunc
	count  int
}

// admit lets a job follow its log until release is called, or until another job displaces it by calling stop.
func (s *streams) admit(j *job, stop context.CancelFunc) (release func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, factor := j.node, 1
	if j.current().isEnding() {
		factor = 2
	}
	if len(s.byNode[node]) >= factor*s.limits.StreamsPerNode || s.count >= factor*s.limits.Streams {
		displaced := s.toDisplace(j)
		if displaced == nil {
			return nil, false
		}
		s.byNode[node][displaced]()
		s.remove(displaced)
	}
	if s.byNode[node] == nil {
		s.byNode[node] = map[*job]context.CancelFunc{}
	}
	s.byNode[node][j] = stop
	s.count++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.remove(j)
	}, true
}

// toDisplace returns the job on j's node that has the fewest recent bytes, of those that are silent while j has lines or that
// are clearly less busy than j. A pod that is ending keeps its stream. It returns nil if there is no such job.
func (s *streams) toDisplace(j *job) (found *job) {
	now, own, fewest := time.Now(), j.activity.Load(), math.Inf(1)
	expectsLines := j.current().isEnding() || now.Sub(own.lastLineAt) < s.limits.Quiet
	for other := range s.byNode[j.node] {
		theirs := other.activity.Load()
		bytes, isSilent := theirs.recentBytes(now), now.Sub(theirs.lastLineAt) >= s.limits.Quiet
		givesWay := isSilent && expectsLines || own.recentBytes(now) > busierFactor*bytes+busierMargin
		if givesWay && bytes < fewest && !other.current().isEnding() {
			found, fewest = other, bytes
		}
	}
	return found
}

func (s *streams) remove(j *job) {
	if _, ok := s.byNode[j.node][j]; !ok {
		return
	}
	s.count--
	if delete(s.byNode[j.node], j); len(s.byNode[j.node]) == 0 {
		delete(s.byNode, j.node)
	}
}

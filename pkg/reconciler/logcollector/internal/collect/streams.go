package collect

import (
	"context"
	"sync"
	"time"
)

// streams decides whose logs are followed. The others are polled.
type streams struct {
	limits Limits

	mu     sync.Mutex
	byNode map[string]map[*job]context.CancelFunc
	count  int
}

// admit lets a job follow its log until release is called, or until another job displaces it by calling stop. A job that has
// lately had lines may displace the quietest one on its node.
func (s *streams) admit(j *job, stop context.CancelFunc) (release func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, factor := j.node, 1
	if j.current().isEnding() {
		factor = 2
	}
	if len(s.byNode[node]) >= factor*s.limits.StreamsPerNode || s.count >= factor*s.limits.Streams {
		quietest := s.quietest(node)
		if quietest == nil || factor == 1 && j.quietFor() >= s.limits.Quiet {
			return nil, false
		}
		s.byNode[node][quietest]()
		s.remove(quietest)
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

// quietest returns nil if every followed log of the node is in use, or is about to have its last lines.
func (s *streams) quietest(node string) (found *job) {
	var longest time.Duration
	for j := range s.byNode[node] {
		if quiet := j.quietFor(); quiet >= s.limits.Quiet && quiet > longest && !j.current().isEnding() {
			found, longest = j, quiet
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

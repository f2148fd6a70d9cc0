package service

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"stoke.dev/stoke/pkg/gateway/internal/reply"
)

// Usage adds up a service's calls, for its metrics. It is part of the Service so that the series are deleted with the
// service. It allocates nothing until the first call.
type Usage struct {
	sync.Mutex
	Outcomes   map[reply.Outcome]int64
	Time       time.Duration
	ColdStarts int64
	Durations  prometheus.Histogram

	// Accepted counts async calls, and Attempts their attempts by outcome.
	Accepted int64
	Attempts map[string]int64
}

// CountAccepted counts an async call that has been stored.
func (u *Usage) CountAccepted() {
	u.Lock()
	defer u.Unlock()
	u.Accepted++
}

// CountAttempt counts an attempt at an async call.
func (u *Usage) CountAttempt(outcome string) {
	u.Lock()
	defer u.Unlock()
	if u.Attempts == nil {
		u.Attempts = map[string]int64{}
	}
	u.Attempts[outcome]++
}

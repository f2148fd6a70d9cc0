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
}

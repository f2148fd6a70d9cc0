package collect

import (
	"math"
	"time"
)

// activityHalfLife spans a few polls, so that a polled pod, whose lines come in batches, can be compared with a followed one.
const activityHalfLife = 30 * time.Second

// activity is how much has lately been read of a pod's log, by this process's clock.
type activity struct {
	lastLineAt time.Time
	bytes      float64
}

func (a activity) recentBytes(now time.Time) float64 {
	return a.bytes * math.Exp2(-float64(now.Sub(a.lastLineAt))/float64(activityHalfLife))
}

func (a activity) plus(now time.Time, bytes int) *activity {
	return &activity{lastLineAt: now, bytes: a.recentBytes(now) + float64(bytes)}
}

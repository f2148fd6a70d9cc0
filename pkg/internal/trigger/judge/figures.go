package judge

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// minHangTime is how long a call must have waited before it can count as hung if it was abandoned or is still queued. A
// client that gives up sooner says nothing about the target.
const minHangTime = time.Second

// Figures summarize the outcomes of a step's calls.
type Figures struct {
	requests, errors int64

	// unanswered counts the calls that seem to hang, because they have waited longer than any call that succeeded.
	// abandoned counts those of them that had reached a pod when their client left. These will never be counted as
	// errors.
	unanswered, abandoned int64

	// timed counts the calls that have ended, and those without a reply that have already taken longer than maxLatency.
	// slow counts the timed calls that took longer than maxLatency.
	timed, slow int64
	p99         time.Duration
}

// Measure computes a step's Figures. A maxLatency of 0 means that there is no limit on latency.
func Measure(o demand.Outcomes, maxLatency time.Duration) Figures {
	timed, slowest := o.Succeeded.Plus(o.Failed), o.Succeeded.Percentile(100)
	unusual := max(slowest, minHangTime)
	f := Figures{
		requests:   timed.Count(),
		errors:     o.Failed.Count(),
		unanswered: o.Waiting.Above(slowest).Count() + o.Abandoned.Plus(o.Queued).Above(unusual).Count(),
		abandoned:  o.Abandoned.Above(unusual).Count(),
	}
	if maxLatency > 0 {
		timed = timed.Plus(o.Waiting.Plus(o.Abandoned).Above(maxLatency))
		f.slow = timed.Above(maxLatency).Count()
	}
	f.timed, f.p99 = timed.Count(), timed.Percentile(99)
	return f
}

// HasRequests reports whether any call has ended.
func (f Figures) HasRequests() bool { return f.requests > 0 }

func (f Figures) String() string {
	return fmt.Sprintf("%d requests, %d errors and a p99 of %v", f.requests, f.errors, f.p99)
}

// Record copies the figures into a step's status. It keeps the updateTime if no figure has changed, so a step with no
// traffic causes no status writes.
func (f Figures) Record(step *v1.CanaryStep, now time.Time) {
	next := v1.CanaryStep{StartTime: step.StartTime, UpdateTime: step.UpdateTime, Requests: f.requests, Errors: f.errors, Unanswered: f.unanswered}
	if f.p99 > 0 {
		next.P99 = v1.Duration(f.p99.String())
	}
	if next != *step {
		*step = next
		step.UpdateTime = metav1.NewTime(now)
	}
}

package judge

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// impatience is the wait within which a client that leaves says nothing about the target.
const impatience = time.Second

// Figures are what a step's outcomes come to.
type Figures struct {
	requests, errors int64

	// unanswered calls seem to hang: they have waited longer than any call that succeeded. Of those, the abandoned
	// ones were in a pod when their client left, so they will never end in an error.
	unanswered, abandoned int64

	// timed calls have a latency, or are already known to be slow: to take longer than maxLatency.
	timed, slow int64
	p99         time.Duration
}

// Measure takes a maxLatency of 0 for none.
func Measure(o demand.Outcomes, maxLatency time.Duration) Figures {
	timed, slowest := o.Succeeded.Plus(o.Failed), o.Succeeded.Percentile(100)
	unusual := max(slowest, impatience)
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

func (f Figures) String() string {
	return fmt.Sprintf("%d requests, %d errors and a p99 of %v", f.requests, f.errors, f.p99)
}

// Record leaves the time alone if nothing is new, so that an idle step is never written.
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

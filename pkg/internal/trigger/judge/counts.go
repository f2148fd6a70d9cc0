package judge

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

const (
	// Interval is how often a step should be judged. Judging reads only memory, and makes no API call.
	Interval = time.Second

	// RecordInterval is the least time between status writes that only bring a step's figures up to date.
	RecordInterval = 5 * time.Second
)

// Counts is the controller's end of the gateways' reports.
type Counts interface {
	Outcomes(step string) (_ demand.Outcomes, gateways sets.Set[string])
}

// Gather returns the part of a step's Evidence that comes from the gateways and the clock.
func Gather(counts Counts, endpoints index.Endpoints, key string, step *v1.CanaryStep, maxLatency v1.Duration, now time.Time) Evidence {
	outcomes, heard := counts.Outcomes(key)
	gateways := index.Ready(endpoints.Gateways())
	e := Evidence{Figures: Measure(outcomes, maxLatency.Or(0)), Age: now.Sub(step.StartTime.Time), Complete: len(gateways) > 0}
	for _, gateway := range gateways {
		e.Complete = e.Complete && heard.Has(gateway.TargetRef.Name)
	}
	return e
}

package demand

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// stepTTL is how long a step's outcomes are kept once no gateway reports it.
const stepTTL = 10 * time.Minute

// Outcomes says what has become of the calls to a Canary's new target. Each call is in one histogram. Latency
// runs from when a pod is given the call until the reply starts.
type Outcomes struct {
	Succeeded Histogram `json:"succeeded,omitempty"`
	Failed    Histogram `json:"failed,omitempty"`

	// Waiting calls have been sent to a pod that has not replied yet. Abandoned calls were in that state
	// when their client left.
	Waiting   Histogram `json:"waiting,omitempty"`
	Abandoned Histogram `json:"abandoned,omitempty"`

	// Queued calls are waiting for a pod, or were still waiting when their client left. Their latency is
	// the time spent waiting.
	Queued Histogram `json:"queued,omitempty"`
}

// Plus returns the sum of two Outcomes.
func (o Outcomes) Plus(other Outcomes) Outcomes {
	return Outcomes{
		Succeeded: o.Succeeded.Plus(other.Succeeded),
		Failed:    o.Failed.Plus(other.Failed),
		Waiting:   o.Waiting.Plus(other.Waiting),
		Abandoned: o.Abandoned.Plus(other.Abandoned),
		Queued:    o.Queued.Plus(other.Queued),
	}
}

// StepCount is one counter's running total for a Canary's step. It replaces that counter's earlier totals, so nothing is
// counted twice when a stream reconnects.
type StepCount struct {
	Step string `json:"step"`

	// Counter identifies the counter. It changes whenever a gateway starts counting from zero, as it
	// does after a restart under the same name.
	Counter string `json:"counter"`

	Outcomes `json:",inline"`
}

// stepCounts keeps the last total from each counter, even after its gateway has gone, because those calls still count.
type stepCounts struct {
	mu    sync.Mutex
	byKey map[string]*step
}

type step struct {
	counters map[string]lastTotal
	expiry   *time.Timer
}

type lastTotal struct {
	Outcomes
	gateway    string
	receivedAt time.Time
}

func (sc *stepCounts) record(report Report) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	for _, count := range report.Steps {
		s := sc.byKey[count.Step]
		if s == nil {
			s = &step{counters: map[string]lastTotal{}}
			s.expiry = time.AfterFunc(stepTTL, func() { sc.forget(count.Step) })
			sc.byKey[count.Step] = s
		}
		s.counters[count.Counter] = lastTotal{Outcomes: count.Outcomes, gateway: report.Gateway, receivedAt: time.Now()}
		s.expiry.Reset(stepTTL)
	}
}

func (sc *stepCounts) forget(key string) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	delete(sc.byKey, key)
}

// Outcomes sums a step's calls over the gateways, and names the gateways whose part of the sum is current.
func (c *Collector) Outcomes(key string) (sum Outcomes, current sets.Set[string]) {
	c.steps.mu.Lock()
	defer c.steps.mu.Unlock()
	current = sets.New[string]()
	if s := c.steps.byKey[key]; s != nil {
		for _, total := range s.counters {
			if time.Since(total.receivedAt) < streamTimeout {
				current.Insert(total.gateway)
			} else {
				// The gateway has stopped reporting, and its unfinished calls are gone with it. If they were counted, they
				// would seem to hang for the rest of the step.
				total.Waiting, total.Queued = nil, nil
			}
			sum = sum.Plus(total.Outcomes)
		}
	}
	return sum, current
}

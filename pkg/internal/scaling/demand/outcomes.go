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

	// Waiting calls are in a pod that has not replied yet. Abandoned ones were, when their client left.
	Waiting   Histogram `json:"waiting,omitempty"`
	Abandoned Histogram `json:"abandoned,omitempty"`

	// Queued calls wait for a pod, or did when their client left. Their latency is that wait.
	Queued Histogram `json:"queued,omitempty"`
}

// Plus returns the calls of both.
func (o Outcomes) Plus(other Outcomes) Outcomes {
	return Outcomes{
		Succeeded: o.Succeeded.Plus(other.Succeeded),
		Failed:    o.Failed.Plus(other.Failed),
		Waiting:   o.Waiting.Plus(other.Waiting),
		Abandoned: o.Abandoned.Plus(other.Abandoned),
		Queued:    o.Queued.Plus(other.Queued),
	}
}

// StepCount is all that one counter has seen of a Canary's step. It replaces that counter's earlier ones, so
// a stream that reconnects counts nothing twice.
type StepCount struct {
	Step string `json:"step"`

	// Counter is new whenever a gateway starts from nothing, as it does after a restart under the same name.
	Counter string `json:"counter"`

	Outcomes `json:",inline"`
}

// stepCounts keeps each counter's last word, since what a gateway saw stays true when it has gone.
type stepCounts struct {
	mu    sync.Mutex
	byKey map[string]*step
}

type step struct {
	counters map[string]lastWord
	expiry   *time.Timer
}

type lastWord struct {
	Outcomes
	gateway string
	heardAt time.Time
}

func (sc *stepCounts) record(report Report) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	for _, count := range report.Steps {
		s := sc.byKey[count.Step]
		if s == nil {
			s = &step{counters: map[string]lastWord{}}
			s.expiry = time.AfterFunc(stepTTL, func() { sc.forget(count.Step) })
			sc.byKey[count.Step] = s
		}
		s.counters[count.Counter] = lastWord{Outcomes: count.Outcomes, gateway: report.Gateway, heardAt: time.Now()}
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
		for _, word := range s.counters {
			if time.Since(word.heardAt) < patience {
				current.Insert(word.gateway)
			} else {
				// These calls went with their gateway, and would seem to hang for the rest of the step.
				word.Waiting, word.Queued = nil, nil
			}
			sum = sum.Plus(word.Outcomes)
		}
	}
	return sum, current
}

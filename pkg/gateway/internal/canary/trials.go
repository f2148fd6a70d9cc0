// Package canary counts how the calls to a Canary's new target, or to a function's candidate, end, for the controller to judge.
package canary

import (
	"sync"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// owner is the HTTPTrigger or ServerlessService from which a gateway learns of a step.
type owner struct {
	isService bool
	key       types.NamespacedName
}

// Trials are the steps of gradual releases that are under way.
type Trials struct {
	mu      sync.RWMutex
	byOwner map[owner]*trial
	byStep  map[string]*trial
}

// trial counts the calls of one step.
type trial struct {
	step, counter string

	mu      sync.Mutex
	settled demand.Outcomes
	open    map[*sample]struct{}
}

// NewTrials returns Trials with no step under way.
func NewTrials() *Trials {
	return &Trials{byOwner: map[owner]*trial{}, byStep: map[string]*trial{}}
}

// SetTrigger starts or ends the trial of a trigger's Canary, to match the trigger's status. trigger is nil if it has been
// deleted.
func (ts *Trials) SetTrigger(key types.NamespacedName, trigger *v1.HTTPTrigger) {
	var step string
	if trigger != nil && trigger.Status.Canary != nil {
		step = trigger.Status.Canary.StepKey
	}
	ts.set(owner{key: key}, step)
}

// SetService starts or ends the trial of a function's candidate, to match the split in the function's service. sks is nil
// if it has been deleted.
func (ts *Trials) SetService(key types.NamespacedName, sks *v1.ServerlessService) {
	var step string
	if sks != nil && sks.Spec.Split != nil {
		step = sks.Spec.Split.StepKey
	}
	ts.set(owner{isService: true, key: key}, step)
}

// set makes step the owner's only one. If step is empty, the owner has none.
func (ts *Trials) set(key owner, step string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if old := ts.byOwner[key]; old != nil {
		if old.step == step {
			return
		}
		delete(ts.byOwner, key)
		delete(ts.byStep, old.step)
	}
	if step != "" {
		t := &trial{step: step, counter: uuid.NewString(), open: map[*sample]struct{}{}}
		ts.byOwner[key], ts.byStep[step] = t, t
	}
}

// Count arranges for the call's outcome to be counted in a step, if that step is under way.
func (ts *Trials) Count(c *call.Call, step string) {
	if step == "" {
		return
	}
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	if t := ts.byStep[step]; t != nil {
		s := &sample{trial: t}
		c.Watchers = append(c.Watchers, s)
		c.AddHook(s)
	}
}

// Snapshot returns the running totals of each step.
func (ts *Trials) Snapshot() (counts []demand.StepCount) {
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	for _, t := range ts.byStep {
		counts = append(counts, demand.StepCount{Step: t.step, Counter: t.counter, Outcomes: t.outcomes()})
	}
	return counts
}

func (t *trial) outcomes() demand.Outcomes {
	t.mu.Lock()
	defer t.mu.Unlock()
	var open demand.Outcomes
	for s := range t.open {
		if s.phase == call.InPod {
			open.Waiting.Add(time.Since(s.since), 1)
		} else {
			open.Queued.Add(time.Since(s.since), 1)
		}
	}
	return open.Plus(t.settled)
}

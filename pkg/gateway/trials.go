package gateway

import (
	"sync"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

// trials are the Canaries' steps that are under way.
type trials struct {
	mu        sync.RWMutex
	byTrigger map[types.NamespacedName]*trial
	byStep    map[string]*trial
}

// trial counts the calls to a Canary's new target during one step.
type trial struct {
	step, counter string

	mu      sync.Mutex
	settled demand.Outcomes
	open    map[*sample]struct{}
}

func newTrials() *trials {
	return &trials{byTrigger: map[types.NamespacedName]*trial{}, byStep: map[string]*trial{}}
}

// set follows a trigger, which is nil if it is gone.
func (ts *trials) set(key types.NamespacedName, trigger *v1.HTTPTrigger) {
	var step string
	if trigger != nil && trigger.Status.Canary != nil {
		step = trigger.Status.Canary.StepKey
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if old := ts.byTrigger[key]; old != nil {
		if old.step == step {
			return
		}
		delete(ts.byTrigger, key)
		delete(ts.byStep, old.step)
	}
	if step != "" {
		t := &trial{step: step, counter: uuid.NewString(), open: map[*sample]struct{}{}}
		ts.byTrigger[key], ts.byStep[step] = t, t
	}
}

// sampleRouted returns nil unless the trigger has that target on trial.
func (ts *trials) sampleRouted(trigger *v1.HTTPTrigger, target v1.Target) *sample {
	if canary := trigger.Status.Canary; canary != nil && canary.Target == target.Name {
		return ts.sample(canary.StepKey)
	}
	return nil
}

// sample returns nil unless the step is under way.
func (ts *trials) sample(step string) *sample {
	if step == "" {
		return nil
	}
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	if t := ts.byStep[step]; t != nil {
		return &sample{trial: t}
	}
	return nil
}

func (ts *trials) snapshot() (counts []demand.StepCount) {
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
		if s.inPod {
			open.Waiting.Add(time.Since(s.since), 1)
		} else {
			open.Queued.Add(time.Since(s.since), 1)
		}
	}
	return open.Plus(t.settled)
}

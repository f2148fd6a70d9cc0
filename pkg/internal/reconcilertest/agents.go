package reconcilertest

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/scaling/pool"
)

// BrokenCode, as the text of a Function's index.js, fails to load in a World's pods.
const BrokenCode = "broken"

// agents stand in for those of the warm pods. Each takes one claim, and loads it at once.
type agents struct {
	mu     sync.Mutex
	states map[types.UID]claim.State
}

func newAgents() *agents { return &agents{states: map[types.UID]claim.State{}} }

func (a *agents) dial(pod *corev1.Pod) pool.Agent { return agent{a, pod.UID} }

type agent struct {
	*agents
	pod types.UID
}

func (a agent) State(context.Context) (claim.State, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.states[a.pod], nil
}

func (a agent) Claim(_ context.Context, request *claim.Request) (claim.State, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.states[a.pod].Holder != nil {
		return claim.State{}, claim.ErrTaken
	}
	state := claim.State{Holder: &request.Holder}
	if string(request.Code["index.js"]) == BrokenCode {
		state.Failure = &claim.Failure{Message: "SyntaxError", Time: time.Now()}
	}
	a.states[a.pod] = state
	return state, nil
}

func (agent) Prefetch(context.Context, *claim.Prefetch) error { return nil }

func (agent) Close() {}

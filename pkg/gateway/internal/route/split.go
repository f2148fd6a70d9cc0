package route

import (
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/gateway/internal/call"
)

// Split follows any stage of the Router but FromPeer. While a function releases a revision gradually, it gives the candidate's
// service its share of the calls. An async call is split at each attempt, and not as it is stored.
func (r Router) Split(c *call.Call, next call.Handler) error {
	if c.Async != nil {
		return next(c)
	}
	released := c.Service
	split := released.Object().Spec.Split
	if split == nil || rand.Int32N(100) >= split.Percent { //nolint:gosec // It only spreads load.
		return next(c)
	}
	candidate := r.Services.ByKey(types.NamespacedName{Namespace: released.Key.Namespace, Name: split.Service})
	if candidate == nil {
		return next(c)
	}
	c.Service, c.Released = candidate, released
	r.Trials.Count(c, split.StepKey)
	return next(c)
}

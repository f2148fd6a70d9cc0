package route

import (
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/gateway/internal/call"
)

// Split follows any other stage of the Router. While a function releases a revision gradually, it gives the candidate's
// service its share of the calls.
func (r Router) Split(c *call.Call, next call.Handler) error {
	released := c.Service
	split := released.Object().Spec.Split
	if split == nil || c.FromPeer || rand.Int32N(100) >= split.Percent { //nolint:gosec // It only spreads load.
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

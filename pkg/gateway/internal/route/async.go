package route

import (
	"errors"

	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/async"
)

// markAsync sets the call's Async if it is to be stored.
func markAsync(c *call.Call, mode v1.AsyncMode, target call.Async) error {
	isAsync, err := async.IsRequested(mode, c.Request)
	if refusal, ok := errors.AsType[*async.Refusal](err); ok {
		return (*reply.Refusal)(refusal)
	}
	if isAsync {
		c.Async = new(target)
	}
	return nil
}

// FromStore returns the stage for an attempt at an async call.
func (r Router) FromStore(namespace string, stored *callapi.Call) call.Stage {
	return func(c *call.Call, next call.Handler) error {
		// A gateway wrote the X-Forwarded-* headers when it accepted the call.
		c.FromStore, c.FromTrustedProxy, c.CallID, c.Match = true, true, stored.ID, async.MatchOf(&stored.Request)
		r.Trials.Count(c, stored.Step)
		if c.Service = r.Services.ByKey(types.NamespacedName{Namespace: namespace, Name: stored.Function}); c.Service == nil {
			return reply.ErrTargetMissing
		}
		return next(c)
	}
}

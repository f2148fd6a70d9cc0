// Package policy is the gateway's second stage. Each policy is a call.Stage that may refuse a call, or change what the
// function sees of it. All of them come before the admit stage, so a call that is refused wakes nothing.
package policy

import (
	"errors"

	"stoke.dev/stoke/pkg/gateway/internal/access"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
)

// Network returns the policy that lets a call through only if the service's NetworkPolicies would admit its caller.
func Network(guard *access.Guard) call.Stage {
	return func(c *call.Call, next call.Handler) error {
		ctx := c.Request.Context()
		switch err := guard.Admit(ctx, c.ClientAddress(), c.Service.Callee()); {
		case err == nil:
			return next(c)
		case ctx.Err() != nil:
			return reply.ErrAbandoned
		case errors.Is(err, access.ErrRefused):
			return reply.ErrNotAdmitted
		case errors.Is(err, access.ErrNotAPod):
			return reply.ErrNotAPod
		default:
			return reply.ErrCallerUnknown
		}
	}
}

// Package shutdown lets a controller delay the exit of its process, to finish work after its context has ended.
package shutdown

import (
	"context"
	"sync"
)

type groupKey struct{}

// WithGroup takes the group for which the process waits before it exits.
func WithGroup(ctx context.Context, group *sync.WaitGroup) context.Context {
	return context.WithValue(ctx, groupKey{}, group)
}

// After keeps the process from exiting until wait has returned. It does nothing if ctx has no group.
func After(ctx context.Context, wait func()) {
	if group, ok := ctx.Value(groupKey{}).(*sync.WaitGroup); ok {
		group.Go(wait)
	}
}

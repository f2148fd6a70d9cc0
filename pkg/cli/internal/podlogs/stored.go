package podlogs

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"stoke.dev/stoke/pkg/cli/internal/gateway"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// storePatience is how long the store may send nothing, before the pods are read without it.
const storePatience = 30 * time.Second

// store reads stored lines. Its readers share a ticket, because many pods of a function may go at once.
type store struct {
	client *kube.Client

	mu      sync.Mutex
	api     *logapi.Client
	renewAt time.Time
}

func (s *store) connect(ctx context.Context) (*logapi.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().After(s.renewAt) {
		api, err := gateway.LogClient(ctx, s.client)
		if err != nil {
			return nil, err
		}
		// A monotonic clock would stop while the user's machine sleeps.
		s.api, s.renewAt = api, time.Now().Round(0).Add(ticket.Lifetime/2)
	}
	return s.api, nil
}

// read calls use for each stored line. A pod's lines come in order.
func (s *store) read(ctx context.Context, query Query, use func(Line)) error {
	// The pods are read afterwards, and need some of the caller's time.
	if deadline, ok := ctx.Deadline(); ok {
		half := time.Until(deadline) / 2
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, half, fmt.Errorf("no gateway finished its answer within %s", half.Round(time.Millisecond)))
		defer cancel()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := time.AfterFunc(storePatience, func() { cancel(fmt.Errorf("no gateway answered for %s", storePatience)) })
	defer patience.Stop()

	api, err := s.connect(ctx)
	if err == nil {
		err = api.Read(ctx, query, func(batch logapi.Batch) {
			patience.Stop()
			defer patience.Reset(storePatience)
			source := new(batch.Source)
			for _, line := range batch.Lines {
				use(Line{source, line})
			}
		})
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

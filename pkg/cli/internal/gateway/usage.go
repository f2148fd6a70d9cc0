package gateway

import (
	"context"
	"time"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/telemetry/usage"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const (
	// usageTimeout is short, because the API server may send a request to a gateway that has gone.
	usageTimeout = 5 * time.Second

	// backlogTimeout keeps a store that is down from holding up figures that do not need it.
	backlogTimeout = 2 * time.Second
)

// UsageReader reads the gateways' counts of the namespace's calls, for as long as the user may list its Functions.
type UsageReader struct {
	client *kube.Client
	ticket func(context.Context) (string, error)
}

// NewUsageReader returns a UsageReader that has made no request yet.
func NewUsageReader(client *kube.Client) *UsageReader {
	return &UsageReader{client: client, ticket: renewing(func(ctx context.Context) (string, error) {
		return requestScopedTicket(ctx, client, ticket.ScopeUsage)
	})}
}

// Read returns the totals of every gateway.
func (r *UsageReader) Read(ctx context.Context) (*usage.Report, error) {
	signed, err := r.ticket(ctx)
	if err != nil {
		return nil, err
	}
	base, transport, err := connect(r.client)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	return usage.Get(ctx, transport, base+usage.Path, signed)
}

// Backlogs returns the counts of each function that has had async calls.
func (r *UsageReader) Backlogs(ctx context.Context) (map[string]callapi.Counts, error) {
	if _, err := r.ticket(ctx); err != nil {
		return nil, err
	}
	base, transport, err := connect(r.client)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, backlogTimeout)
	defer cancel()
	return (&callapi.Client{Transport: transport, URL: base, Ticket: r.ticket}).Counts(ctx)
}

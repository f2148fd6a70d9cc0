package gateway

import (
	"context"
	"time"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/telemetry/usage"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// usageTimeout is short, because the API server may send a request to a gateway that has gone.
const usageTimeout = 5 * time.Second

// UsageReader reads the gateways' counts of the namespace's calls, for as long as the user may list its Functions.
type UsageReader struct {
	client *kube.Client

	ticket  string
	renewAt time.Time
}

// NewUsageReader returns a UsageReader that has made no request yet.
func NewUsageReader(client *kube.Client) *UsageReader { return &UsageReader{client: client} }

// Read returns the totals of every gateway.
func (r *UsageReader) Read(ctx context.Context) (*usage.Report, error) {
	if time.Now().After(r.renewAt) {
		signed, err := requestScopedTicket(ctx, r.client, ticket.ScopeUsage)
		if err != nil {
			return nil, err
		}
		r.ticket, r.renewAt = signed, time.Now().Add(ticket.Lifetime/2)
	}
	base, transport, err := connect(r.client)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	return usage.Get(ctx, transport, base+usage.Path, r.ticket)
}

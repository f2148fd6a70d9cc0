package api

import (
	"context"
	"encoding/json"
	"net/http"

	"stoke.dev/stoke/pkg/internal/telemetry/usage"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// usageReadsPerNamespace bounds the work that one tenant's readers take on a gateway. Others wait.
const usageReadsPerNamespace = 2

// Usage gives the gateways' counts of one namespace's calls.
type Usage interface {
	Own(namespace string) *usage.Report
	All(ctx context.Context, namespace, signedTicket string) *usage.Report
}

// newUsageHandler returns the handler of both paths of package usage.
func newUsageHandler(source Usage) func(http.ResponseWriter, *http.Request, ticket.Ticket) {
	reads := newLimiter(usageReadsPerNamespace)
	return func(w http.ResponseWriter, r *http.Request, holder ticket.Ticket) {
		// Each path has its own limit. Otherwise two gateways could each use up theirs while waiting for the other.
		done, err := reads.acquire(r.Context(), holder.NamespaceUID+r.URL.Path)
		if err != nil {
			return
		}
		var report *usage.Report
		if r.URL.Path == usage.OwnPath {
			report = source.Own(holder.Namespace)
		} else {
			report = source.All(r.Context(), holder.Namespace, r.Header.Get(ticket.Header))
		}
		done()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report) // The client sees a reply that is cut short.
	}
}

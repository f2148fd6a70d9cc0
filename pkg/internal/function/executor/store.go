package executor

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"stoke.dev/stoke/pkg/internal/function/version"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

const ticketKeyName = "ticket"

// storeAccess returns nil for code that has nothing to do with the store.
func (r *Resolver) storeAccess(in *input) (*claim.StoreAccess, error) {
	if version.DownloadOf(&in.revision.Spec.Source).Digest() == "" {
		return nil, nil
	}
	namespace, err := r.Namespaces.Get(in.function.Namespace)
	if err != nil {
		return nil, fmt.Errorf("waiting for the cache to have the namespace: %w", err)
	}
	signed, err := r.Tickets.Sign(ticket.Ticket{Namespace: namespace.Name, NamespaceUID: string(namespace.UID), FunctionUID: string(in.function.UID)})
	return &claim.StoreAccess{URL: r.APIURL, GatewayKey: string(r.GatewayKey), FunctionUID: string(in.function.UID), Ticket: signed}, err
}

// makeTicket returns the Secret with the ticket of a pod that loads itself, and the variable that passes it on.
// Whoever may only view a pod's spec must not get it. Code that has an origin loads without it.
func makeTicket(in *input) (*corev1.Secret, corev1.EnvVar) {
	secret := makeAgentSecret(in, "ticket", ticketKeyName, in.revision.Store.Ticket)
	return secret, fromAgentSecret(claim.TicketEnv, secret, ticketKeyName, in.revision.Spec.Source.Stored == nil)
}

// downloadSetting is the download as a pod's template may show it, or nil if the revision holds the code.
func downloadSetting(in *input) *claim.Download {
	download := version.DownloadOf(&in.revision.Spec.Source)
	if access := in.revision.Store; access != nil {
		download.Store = new(*access)
		download.Store.Ticket = ""
	}
	return download
}

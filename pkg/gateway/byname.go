package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/gateway/internal/access"
)

// serveActivator serves the services' own URLs, to the callers that their NetworkPolicies admit.
func (g *gateway) serveActivator(w http.ResponseWriter, r *http.Request) {
	c := g.begin(r)
	defer g.end(c, r)
	service, refusal := g.findByName(r)
	if c.service = service; refusal == nil {
		refusal = refusalOfCaller(g.guard.Admit(r.Context(), addressOf(r), service.callee.Load()))
	}
	if refusal == nil {
		g.call(w, r, c)
		return
	}
	if r.Context().Err() != nil {
		c.settle(abandoned)
	}
	c.refuse(w, refusal)
}

// findByName takes a bare name for one of the caller's own namespace, as the caller's DNS search list did.
func (g *gateway) findByName(r *http.Request) (*service, *refusal) {
	host := hostOf(r)
	claimant, namesakes := g.services.byHost(host), g.services.countNamed(host)
	if isOnlyMeaning := namesakes == 1 && claimant != nil && claimant.key.Name == host; namesakes > 0 && !isOnlyMeaning {
		// A caller that is not known may mean its own namespace's, so the host's claimant must not get the call.
		namespace, err := g.guard.NamespaceOf(r.Context(), addressOf(r))
		if errors.Is(err, access.ErrNotAPod) {
			return nil, errBareName
		} else if err != nil {
			return nil, errCallerUnknown
		}
		claimant = cmp.Or(g.services.byKey(types.NamespacedName{Namespace: namespace, Name: host}), claimant)
	}
	if claimant == nil {
		return nil, errUnknownHost
	}
	return claimant, nil
}

func refusalOfCaller(err error) *refusal {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, access.ErrRefused):
		return errNotAdmitted
	case errors.Is(err, access.ErrNotAPod):
		return errNotAPod
	default:
		return errCallerUnknown
	}
}

// serveByName serves the holder of a ticket for a namespace. Whoever has that could change the function, so no
// NetworkPolicy applies.
func (g *gateway) serveByName(w http.ResponseWriter, r *http.Request, namespace string) {
	c := g.begin(r)
	defer g.end(c, r)
	if service := g.services.byHost(hostOf(r)); service != nil && service.key.Namespace == namespace {
		c.service = service
		g.call(w, r, c)
		return
	}
	c.refuse(w, errUnknownHost)
}

// addressOf returns the address of a request's connection.
func addressOf(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // Only a tunnel has none, and that is in no range.
	return peer.Addr().Unmap()
}

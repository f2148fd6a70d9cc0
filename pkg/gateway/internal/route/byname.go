package route

import (
	"cmp"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/access"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
	"stoke.dev/stoke/pkg/gateway/internal/service"
)

// ByName is the stage that finds a service by the request's host. A bare name, with no namespace, means the service in the
// caller's namespace, as it did when the caller looked the name up in DNS.
func (r Router) ByName(c *call.Call, next call.Handler) error {
	host := c.Host()
	found, namesakes := r.Services.ByHost(host), r.Services.CountNamed(host)
	if isOnlyMeaning := namesakes == 1 && found != nil && found.Key.Name == host; namesakes > 0 && !isOnlyMeaning {
		// Another service may have claimed the bare name as a host. A caller that cannot be identified may mean its own
		// namespace's service, so the call must not go to that claimant.
		namespace, err := r.Guard.NamespaceOf(c.Request.Context(), c.ClientAddress())
		switch {
		case err == nil:
			found = cmp.Or(r.Services.ByKey(types.NamespacedName{Namespace: namespace, Name: host}), found)
		case c.Request.Context().Err() != nil:
			return reply.ErrAbandoned
		case errors.Is(err, access.ErrNotAPod):
			return reply.ErrBareName
		default:
			return reply.ErrCallerUnknown
		}
	}
	if found == nil {
		return reply.ErrUnknownHost
	}
	return toNamed(c, found, next)
}

func toNamed(c *call.Call, found *service.Service, next call.Handler) error {
	c.Service = found
	if err := markAsync(c, v1.AsyncOnRequest, call.Async{Target: found.Key}); err != nil {
		return err
	}
	return next(c)
}

// ByNameIn returns a stage that finds a service by its full name, within one namespace only.
func (r Router) ByNameIn(namespace string) call.Stage {
	return func(c *call.Call, next call.Handler) error {
		found := r.Services.ByHost(c.Host())
		if found == nil || found.Key.Namespace != namespace {
			return reply.ErrUnknownHost
		}
		return toNamed(c, found, next)
	}
}

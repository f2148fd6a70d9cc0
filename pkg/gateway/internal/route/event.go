package route

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
)

// FromConsumer is the stage for an EventTrigger's call, whose host the API has set to name.namespace. Unlike ByName, it makes
// no async call of a message that has such a header, and it finds no service by a host that the service has claimed.
func (r Router) FromConsumer(c *call.Call, next call.Handler) error {
	c.FromConsumer = true
	dot := strings.LastIndexByte(c.Request.Host, '.')
	if c.Service = r.Services.ByKey(types.NamespacedName{Namespace: c.Request.Host[dot+1:], Name: c.Request.Host[:dot]}); c.Service == nil {
		return reply.ErrTargetMissing
	}
	// The send stage would remove these with the other X-Stoke-* headers.
	kept := map[string]string{}
	for _, name := range []string{stoke.AttemptHeader, stoke.EscapedHeadersHeader} {
		if value := c.Request.Header.Get(name); value != "" {
			kept[name] = value
		}
	}
	c.SetHeaders(kept)
	return next(c)
}

package policy

import (
	"strings"

	"golang.org/x/net/http/httpguts"

	"stoke.dev/stoke/pkg/gateway/internal/call"
	"stoke.dev/stoke/pkg/gateway/internal/reply"
)

// ValidUpgrade refuses a request to switch to a protocol whose name is not printable ASCII. The send stage could not
// relay it, and would find that out only after the call had woken the function.
func ValidUpgrade(c *call.Call, next call.Handler) error {
	header := c.Request.Header
	if httpguts.HeaderValuesContainsToken(header["Connection"], "Upgrade") &&
		strings.ContainsFunc(header.Get("Upgrade"), func(r rune) bool { return r < ' ' || r > '~' }) {
		return reply.ErrAbandoned
	}
	return next(c)
}

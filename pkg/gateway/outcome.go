package gateway

import (
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
)

// outcome is how a reply started. Its failure is empty if the reply is the function's own.
type outcome struct {
	status  int
	failure string
}

// abandoned has no status: the client hung up before there was one, or its body broke off.
var abandoned = outcome{failure: "abandoned"}

func (o outcome) attributes() (attributes []attribute.KeyValue) {
	if o.status != 0 {
		attributes = append(attributes, semconv.HTTPResponseStatusCode(o.status))
	}
	if o.failure != "" {
		attributes = append(attributes, semconv.ErrorTypeKey.String(o.failure))
	}
	return attributes
}

// begin returns the call of a request that has just arrived. end must follow.
func (g *gateway) begin(r *http.Request) *call {
	c := newCall(r)
	c.metrics, c.span = g.metrics, g.startSpan(c, r)
	return c
}

// settle keeps a call's first outcome. It is counted at once, since a stream may last for days.
func (c *call) settle(o outcome) {
	if c.outcome == (outcome{}) {
		c.outcome = o
		c.metrics.record(c)
	}
}

func (g *gateway) end(c *call, r *http.Request) {
	if c.span != nil {
		g.endSpan(c, r)
	}
	if g.config().AccessLog && !c.fromPeer {
		g.logAccess(c, r)
	}
}

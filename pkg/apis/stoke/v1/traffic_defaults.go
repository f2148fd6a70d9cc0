package v1

import "cmp"

func (t *TrafficSpec) setDefaults() {
	t.Protocol = canonical(cmp.Or(t.Protocol, ProtocolHTTP1), protocols...)
	t.Async.setDefaults()
}

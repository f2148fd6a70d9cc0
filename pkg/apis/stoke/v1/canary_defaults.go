package v1

import (
	"cmp"
	"context"
)

// SetDefaults implements apis.Defaultable.
func (c *Canary) SetDefaults(context.Context) {
	s := &c.Spec
	s.From.Kind = canonical(s.From.Kind, targetKinds...)
	s.To.Kind = canonical(s.To.Kind, targetKinds...)
	s.Step = cmp.Or(s.Step, new(int32(20)))
	s.Interval = cmp.Or(s.Interval, "1m")
	s.MinRequests = cmp.Or(s.MinRequests, new(int32(20)))
	s.MaxErrorPercent = cmp.Or(s.MaxErrorPercent, new(int32(5)))
}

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
	s.StepCriteria = s.WithDefaults()
}

// WithDefaults returns the criteria with a value for each field that has a default.
func (c StepCriteria) WithDefaults() StepCriteria {
	c.Interval = cmp.Or(c.Interval, "1m")
	c.MinRequests = cmp.Or(c.MinRequests, new(int32(20)))
	c.MaxErrorPercent = cmp.Or(c.MaxErrorPercent, new(int32(5)))
	return c
}

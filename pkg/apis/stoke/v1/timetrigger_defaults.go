package v1

import (
	"cmp"
	"context"
	"net/http"
	"strings"
)

const defaultRetries int32 = 2

// SetDefaults implements apis.Defaultable.
func (t *TimeTrigger) SetDefaults(context.Context) {
	s := &t.Spec
	s.Target.Kind = canonical(s.Target.Kind, targetKinds...)
	if namesZone := strings.Contains(s.Schedule, "="); !namesZone {
		s.TimeZone = cmp.Or(s.TimeZone, "UTC")
	}
	s.Method = cmp.Or(strings.ToUpper(s.Method), http.MethodPost)
	s.ConcurrencyPolicy = canonical(cmp.Or(s.ConcurrencyPolicy, ConcurrencyAllow), concurrencyPolicies...)
	s.MissedRuns = canonical(cmp.Or(s.MissedRuns, MissedRunsLatest), missedRunsPolicies...)
	s.Retries = cmp.Or(s.Retries, new(defaultRetries))
}

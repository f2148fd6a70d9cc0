package v1

import (
	"fmt"
	"time"

	"knative.dev/pkg/apis"
)

const (
	maxTimeout     = 24 * time.Hour
	maxIdleTimeout = 30 * 24 * time.Hour
	maxPodCount    = 10_000
	maxRequests    = 1_000_000
	maxCPUPercent  = 100_000
)

var protocols = []Protocol{ProtocolHTTP1, ProtocolH2C}

func (t *TrafficSpec) validate() *apis.FieldError {
	return t.StartTimeout.validate("startTimeout", maxTimeout).Also(
		validateOneOf("protocol", t.Protocol, protocols...),
		t.Timeout.validate("timeout", maxTimeout),
		t.Scaling.validate().ViaField("scaling"),
		t.Async.validate().ViaField("async"),
	)
}

func (s *Scaling) validate() *apis.FieldError {
	errs := s.IdleTimeout.validate("idleTimeout", maxIdleTimeout).Also(
		validateRange("maxPods", s.MaxPods, 1, maxPodCount),
		validateRange("targetRequestsPerPod", s.TargetRequestsPerPod, 1, maxRequests),
		validateRange("maxRequestsPerPod", &s.MaxRequestsPerPod, 0, maxRequests),
		validateRange("queueDepth", s.QueueDepth, 1, maxRequests),
		validateRange("targetCPUPercent", s.TargetCPUPercent, 1, maxCPUPercent),
	)
	if s.TargetCPUPercent != nil && s.MinPods < 1 {
		errs = errs.Also(apis.ErrInvalidValue(s.MinPods, "minPods", "targetCPUPercent needs at least 1: no pod has no CPU to measure"))
	}
	for field, pods := range map[string]*int32{"minPods": &s.MinPods, "initialPods": s.InitialPods, "retainPods": &s.RetainPods} {
		errs = errs.Also(validateRange(field, pods, 0, maxPodCount))
		if pods != nil && s.MaxPods != nil && *s.MaxPods > 0 && *pods > *s.MaxPods {
			errs = errs.Also(apis.ErrInvalidValue(*pods, field, fmt.Sprintf("more than maxPods, which is %d", *s.MaxPods)))
		}
	}
	return errs
}

package v1

import (
	"context"
	"fmt"
	"time"

	"knative.dev/pkg/apis"
)

const (
	minStepDuration = time.Second
	maxStepDuration = 30 * 24 * time.Hour
	maxStepRequests = 1_000_000_000
)

// Validate implements apis.Validatable.
func (c *Canary) Validate(ctx context.Context) *apis.FieldError {
	return validateObject(ctx, c, c.Spec.validate)
}

func (s *CanarySpec) validate() *apis.FieldError {
	errs := validateOwnName("httpTrigger", s.HTTPTrigger).Also(
		s.From.validate().ViaField("from"),
		s.To.validate().ViaField("to"),
		validateRange("step", s.Step, 1, 100),
		s.StepCriteria.validate(),
	)
	// Whatever their kinds: a Function is served by the ServerlessService of its name.
	if s.To.Name != "" && s.To.Name == s.From.Name {
		errs = errs.Also(apis.ErrInvalidValue(s.To.Name, "to.name", "must differ from from.name"))
	}
	return errs
}

func (c *StepCriteria) validate() *apis.FieldError {
	errs := validateStepDuration("interval", c.Interval).Also(
		validateRange("minRequests", c.MinRequests, 1, maxStepRequests),
		validateRange("maxErrorPercent", c.MaxErrorPercent, 0, 100),
		c.MaxLatency.validate("maxLatency", maxTimeout),
		validateStepDuration("progressDeadline", c.ProgressDeadline),
	)
	if deadline := c.ProgressDeadline.Or(0); deadline > 0 && deadline <= c.Interval.Or(0) {
		errs = errs.Also(apis.ErrInvalidValue(c.ProgressDeadline, "progressDeadline", fmt.Sprintf("must be longer than interval, which is %s", c.Interval)))
	}
	return errs
}

func validateStepDuration(field string, d Duration) *apis.FieldError {
	if length := d.Or(minStepDuration); length < minStepDuration || length > maxStepDuration {
		return apis.ErrOutOfBoundsValue(d, minStepDuration, maxStepDuration, field)
	}
	return d.validate(field, maxStepDuration)
}

package v1

import "knative.dev/pkg/apis"

func (r *Rollout) validate() *apis.FieldError {
	switch {
	case r == nil:
		return nil
	case r.Percent != nil && r.Step != nil:
		return apis.ErrMultipleOneOf("percent", "step")
	case r.Step != nil:
		criteria := r.WithDefaults()
		return validateRange("step", r.Step, 1, 100).Also(criteria.validate())
	case r.Percent != nil:
		return validateRange("percent", r.Percent, 0, 100).Also(validateUnset("a revision that is held at a percent is not judged; use step instead", map[string]any{
			"interval": r.Interval, "minRequests": r.MinRequests, "maxErrorPercent": r.MaxErrorPercent,
			"maxLatency": r.MaxLatency, "progressDeadline": r.ProgressDeadline,
		}))
	case r.StepCriteria != StepCriteria{}:
		return apis.ErrMissingField("step")
	default:
		return apis.ErrMissingOneOf("percent", "step")
	}
}

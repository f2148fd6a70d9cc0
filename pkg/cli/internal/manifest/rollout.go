package manifest

import (
	"strings"

	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Canary reads the percentage at which a new revision is held.
func Canary(value string) (Edit, error) {
	return Percentage(func(s *v1.FunctionSpec, percent *int32) {
		if s.Rollout = nil; percent != nil {
			s.Rollout = &v1.Rollout{Percent: percent}
		}
	})(value)
}

// CanaryStep reads the percentage that each step adds. What a step must show stays as it is.
func CanaryStep(value string) (Edit, error) {
	return Percentage(func(s *v1.FunctionSpec, step *int32) {
		criteria := ptr.Deref(s.Rollout, v1.Rollout{}).StepCriteria
		if s.Rollout = nil; step != nil {
			s.Rollout = &v1.Rollout{Step: step, StepCriteria: criteria}
		}
	})(value)
}

// Criteria returns the spec's criteria for a step, for a flag to edit. It adds a rollout to a spec that has none.
func Criteria(s *v1.FunctionSpec) *v1.StepCriteria {
	if s.Rollout == nil {
		s.Rollout = &v1.Rollout{}
	}
	return &s.Rollout.StepCriteria
}

// Percentage is Number for a value that may end in a percent sign.
func Percentage(set func(*v1.FunctionSpec, *int32)) Parser {
	return func(value string) (Edit, error) {
		if number, _ := strings.CutSuffix(value, "%"); number != "" {
			value = number
		}
		return Number(set)(value)
	}
}

package output

import (
	"cmp"
	"maps"
	"slices"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// Targets turns the relative weights of Functions into percentages that add up to 100. A weight that is
// too small for one point still gets one. It returns nil if no Function has a share.
func Targets(weights map[string]int64) []v1.WeightedTarget {
	var total int64
	for _, weight := range weights {
		total += weight
	}
	if total == 0 {
		return nil
	}
	targets := make([]v1.WeightedTarget, 0, len(weights))
	left := int32(100)
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		percent := int32(max((200*weights[name]+total)/(2*total), min(weights[name], 1)))
		left -= percent
		targets = append(targets, v1.WeightedTarget{Target: v1.Target{Name: name}, Weight: &percent})
	}
	// Correct the rounding on the largest shares, where one percentage point matters least.
	for left != 0 {
		point := int32(cmp.Compare(left, 0))
		*slices.MaxFunc(targets, func(a, b v1.WeightedTarget) int { return cmp.Compare(*a.Weight, *b.Weight) }).Weight += point
		left -= point
	}
	if len(targets) == 1 {
		targets[0].Weight = nil
	}
	return targets
}

package routes

import (
	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// ShareOf returns the percentage of a trigger's requests that a target gets.
func ShareOf(targets []v1.WeightedTarget, target v1.Target) int32 {
	for _, t := range targets {
		if t.Resolved() == target.Resolved() {
			return ptr.Deref(t.Weight, 100)
		}
	}
	return 0
}

// Shift redivides the combined weight of the targets from and to, so that to gets the given percentage of it. That weight
// is rounded up, since a step that got no requests could never be judged.
func Shift(targets []v1.WeightedTarget, from, to v1.Target, percent int32) (shifted []v1.WeightedTarget) {
	both := ShareOf(targets, from) + ShareOf(targets, to)
	moved := (both*percent + 99) / 100
	for _, t := range targets {
		switch t.Resolved() {
		case to.Resolved():
		case from.Resolved():
			shifted = append(shifted, v1.WeightedTarget{Target: from, Weight: new(both - moved)})
		default:
			shifted = append(shifted, t)
		}
	}
	if moved > 0 {
		shifted = append(shifted, v1.WeightedTarget{Target: to, Weight: &moved})
	}
	return shifted
}

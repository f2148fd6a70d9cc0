package routes

import (
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

func TestShiftMovesOnlyWhatTheTwoTargetsHave(t *testing.T) {
	from, to, other := v1.Target{Name: "from"}, v1.Target{Name: "to"}, v1.Target{Name: "other"}
	for both := int32(1); both <= 100; both++ {
		targets := []v1.WeightedTarget{
			{Target: to.Resolved(), Weight: new(both / 3)},
			{Target: other, Weight: new(100 - both)},
			{Target: from.Resolved(), Weight: new(both - both/3)},
		}
		for percent := range int32(101) {
			shifted := Shift(targets, from, to, percent)
			moved := ShareOf(shifted, to)
			if ShareOf(shifted, other) != 100-both || ShareOf(shifted, from)+moved != both || 100*moved < both*percent || 100*(moved-1) >= both*percent {
				t.Fatalf("%d%% of %d left from with %d, to with %d and the other with %d", percent, both, ShareOf(shifted, from), moved, ShareOf(shifted, other))
			}
		}
	}
}

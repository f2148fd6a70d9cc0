package route

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

func TestWeightsAreExact(t *testing.T) {
	var targets []v1.WeightedTarget
	for name, weight := range map[string]int32{"off": 0, "canary": 1, "stable": 99} {
		targets = append(targets, v1.WeightedTarget{Target: v1.Target{Name: name}, Weight: &weight})
	}
	got := map[string]int{}
	for n := range int32(100) {
		got[pickTarget(targets, n).Name]++
	}
	if diff := cmp.Diff(map[string]int{"canary": 1, "stable": 99}, got); diff != "" {
		t.Error("Shares (-want, +got):", diff)
	}
}

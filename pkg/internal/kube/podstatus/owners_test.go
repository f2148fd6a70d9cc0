package podstatus

import (
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

func TestCanSupplyPods(t *testing.T) {
	for name, test := range map[string]struct {
		size, warm  int32
		ready, want bool
	}{
		"refilling":                 {3, 0, true, true},
		"a bad spec, but old pods":  {3, 1, false, true},
		"a bad spec, and none left": {3, 0, false, false},
		"no pool":                   {0, 0, true, false},
	} {
		env := &v1.Environment{Status: v1.EnvironmentStatus{PoolSize: test.size, WarmPods: test.warm}}
		if env.Status.MarkPoolStarting(); test.ready {
			env.Status.MarkPoolReady("template")
		}
		if got := CanSupplyPods(env); got != test.want {
			t.Errorf("%s: CanSupplyPods() = %t", name, got)
		}
	}
}

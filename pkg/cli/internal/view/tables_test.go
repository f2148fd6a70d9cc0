package view

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

func TestStateOfAFunctionWhoseCanaryFailed(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*v1.FunctionStatus)
		want bool
	}{
		"its service has yet to see the new split": {func(s *v1.FunctionStatus) { s.PropagateServiceStatus(&v1.ServerlessService{}) }, true},
		"its service is broken":                    {func(s *v1.FunctionStatus) { s.MarkServiceFailed(v1.ReasonNameTaken, "taken") }, false},
		"no revision serves":                       {(*v1.FunctionStatus).MarkNotServing, false},
	} {
		t.Run(name, func(t *testing.T) {
			fn := &v1.Function{Status: v1.FunctionStatus{Rollout: &v1.RolloutStatus{Phase: v1.RolloutFailed}}}
			fn.Status.MarkVersionReady()
			fn.Status.MarkServing("shop-1")
			fn.Status.MarkRolloutFailed("TooManyErrors", "at 50%")
			test.edit(&fn.Status)
			if diff := cmp.Diff(test.want, stateOf(fn) == "Canary failed"); diff != "" {
				t.Errorf("stateOf() = %q; whether it blames the canary alone (-want +got):\n%s", stateOf(fn), diff)
			}
		})
	}
}

package storedcalls

import (
	"testing"

	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/config"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func TestWiring(t *testing.T) {
	want := []string{system.Namespace() + "/stored-calls"}
	rt.WiringTest{
		Objects: rt.Objects{rt.Namespace},
		Rows: []rt.WiringRow{
			{Name: "a new limit", Config: rt.Config(config.StoreName, "call-bytes", "2Gi"), Want: want},
			{Name: "a deleted namespace", Delete: rt.Namespace, Want: want},
			{Name: "an edited namespace", Update: rt.With(rt.Namespace, rt.Label("a", "b"))},
		},
	}.Test(t, NewController)
}

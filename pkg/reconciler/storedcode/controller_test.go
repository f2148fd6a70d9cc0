package storedcode

import (
	"testing"

	"knative.dev/pkg/system"

	"stoke.dev/stoke/pkg/internal/config"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func TestWiring(t *testing.T) {
	sweep := []string{system.Namespace() + "/stored-code"}
	rt.WiringTest{
		Objects: rt.Objects{rt.Namespace},
		Rows: []rt.WiringRow{
			{Name: "a namespace that is edited", Update: rt.With(rt.Namespace, rt.Label("a", "b"))},
			{Name: "a namespace that is deleted", Delete: rt.Namespace, Want: sweep},
			{Name: "config-store", Config: rt.Config(config.StoreName, "url", "nats://127.0.0.1:1"), Want: sweep},
		},
	}.Test(t, NewController)
}

package eventtrigger

import (
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func TestWiring(t *testing.T) {
	apart := trigger("apart", rt.On(func(t *v1.EventTrigger) { t.Spec.ServiceAccountName, t.Spec.Target.Name = "watcher", "other" }))
	eldest := trigger("eldest", rt.Older, rt.On(func(t *v1.EventTrigger) { t.Spec.Target.Name = "other" }))
	rt.WiringTest{
		Objects: rt.Objects{rt.Namespace, orders, eldest, apart},
		Rows: []rt.WiringRow{
			{Name: "a trigger, and the one that writes its consumer", Object: trigger("new"), Want: []string{"ns/eldest", "ns/new"}},
			{Name: "a status concerns no other", Update: rt.With(orders, noLag), Want: []string{"ns/orders"}},
			{Name: "the target", Object: hello, Want: []string{"ns/orders"}},
			{Name: "the consumer", Object: deployment(orders), Want: []string{"ns/eldest", "ns/orders"}},
			{Name: "its pod", Object: pod("a"), Want: []string{"ns/eldest", "ns/orders"}},
			{Name: "one in another namespace", Object: pod("a", rt.In("other"))},
			{Name: "a default", Config: rt.Config(config.DefaultsName, "consumer-memory-limit", "1Gi"), Want: []string{"ns/apart", "ns/eldest", "ns/orders"}},
		},
	}.Test(t, new(fakeConsumers).newController)
}

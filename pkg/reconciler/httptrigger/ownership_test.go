package httptrigger

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rtesting "knative.dev/pkg/reconciler/testing"
	"knative.dev/pkg/system"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

var otherNamespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "other"}}

func loadBalancer(name string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: system.Namespace(), Name: "gateway", Labels: map[string]string{labels.RoleKey: labels.RoleGateway}}}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: name}}
	return service
}

func claimedAt(at time.Time) rt.Edit {
	return rt.On(func(t *v1.HTTPTrigger) { t.Status.HostClaimTime = new(metav1.NewTime(at)) })
}

var unclaimed = rt.On(func(t *v1.HTTPTrigger) { t.Status.HostClaimTime = nil })

func pathTaken(what, why string) rt.Edit {
	return refused("PathTaken", "on the shared hosts, "+what+` belongs to the namespace "other", `+why+"; start the path with /ns, or give the route a host of its own")
}

func TestPathOwnership(t *testing.T) {
	web, theirs := trigger("web", path("/shop/login")), trigger("theirs", path("/shop"), rt.In("other"))
	usedFirst := pathTaken(`the path "/shop"`, "which used it first")
	squatter := trigger("web", path("/other/fe/login"))
	table := rtesting.TableTest{{
		Name:              "a namespace owns its name, though it has no route",
		Objects:           rt.Objects{squatter, hello, otherNamespace},
		WantStatusUpdates: rt.Updates(rt.With(squatter, pathTaken(`the path "/other"`, "which has that name"))),
	}, {
		Name:          "unless it is not allowed",
		Objects:       rt.Objects{squatter, hello, otherNamespace},
		OtherTestData: rt.Before(func(w *rt.World) { w.Watcher.OnChange(rt.Config(config.NamespacesName, "allowed", "ns")) }),
	}, {
		Name:              "and gets it from one that was there first",
		Objects:           rt.Objects{rt.With(trigger("web", path("/ns")), rt.NoStatus), hello, rt.Namespace, trigger("theirs", path("/ns"), rt.In("other"), rt.Older)},
		WantStatusUpdates: rt.Updates(trigger("web", path("/ns"))),
	}, {
		Name:              "any other segment is its first user's",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus, rt.Older), hello, theirs},
		WantStatusUpdates: rt.Updates(rt.With(web, rt.Older, usedFirst)),
	}, {
		Name:              "of two that both have it, as after an upgrade, the newer lets go",
		Objects:           rt.Objects{web, hello, rt.With(theirs, rt.Older)},
		WantStatusUpdates: rt.Updates(rt.With(web, usedFirst)),
	}, {
		Name:    "a route on a host of its own uses no segment",
		Objects: rt.Objects{web, hello, trigger("theirs", path("/shop"), host("example.com"), rt.In("other"), rt.Older)},
	}, {
		Name:    "nor does the root",
		Objects: rt.Objects{web, hello, trigger("theirs", path("/{any}/login"), rt.In("other"), rt.Older)},
	}, {
		Name:              "which has one owner too",
		Objects:           rt.Objects{trigger("web", path("/{any}/login")), hello, trigger("theirs", path("/"), rt.In("other"), rt.Older)},
		WantStatusUpdates: rt.Updates(rt.With(trigger("web", path("/{any}/login")), pathTaken("the root path", "which used it first"))),
	}, {
		Name:              "a trigger that has become invalid keeps its segment",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, rt.With(theirs, path("no slash"), rt.False(v1.HTTPTriggerConditionAdmitted, "InvalidSpec", ""))},
		WantStatusUpdates: rt.Updates(rt.With(web, usedFirst)),
	}, {
		Name:              "but one that never had it keeps nobody waiting",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, rt.With(theirs, rt.Older, refused("InvalidSpec", ""))},
		WantStatusUpdates: rt.Updates(web),
	}}
	for _, shared := range []string{"edge.example.com", "fn.corp.com", "gateway", "gateway." + system.Namespace() + ".svc.cluster.local", "10.0.0.1", "localhost", "lb.cloud.com"} {
		named := trigger("web", host(shared), path("/shop"))
		table = append(table, rtesting.TableRow{
			Name:    "nothing is gained by naming " + shared,
			Objects: rt.Objects{rt.With(named, rt.NoStatus), hello, theirs, loadBalancer("LB.cloud.com")},
			OtherTestData: rt.Before(func(w *rt.World) {
				settings := rt.Config(config.NetworkName, "gateway-url", "https://Edge.example.com:8443")
				settings.Data["shared-hosts"] = "x.corp.com,\r\nFN.corp.com."
				w.Watcher.OnChange(settings)
			}),
			WantStatusUpdates: rt.Updates(rt.With(named, usedFirst)),
		})
	}
	table.Test(t, factory)
}

func TestWildcardOwnership(t *testing.T) {
	before, after := rt.Now.Add(-time.Hour), rt.Now.Add(time.Hour)
	web, wildcard := trigger("web", host("a.b.example.com")), trigger("wild", host("*.example.com"), rt.In("other"))
	taken := func(host string) rt.Edit {
		return refused("HostTaken", `the host "`+host+`" belongs to the namespace "other", which used "*.example.com" first`)
	}
	narrower := trigger("web", host("*.b.example.com"))
	rtesting.TableTest{{
		Name:              "a wildcard owns a new name below it, even of the same second",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, wildcard},
		WantStatusUpdates: rt.Updates(rt.With(web, taken("a.b.example.com"))),
	}, {
		Name:              "and a narrower wildcard",
		Objects:           rt.Objects{rt.With(narrower, rt.NoStatus), hello, wildcard},
		WantStatusUpdates: rt.Updates(rt.With(narrower, taken("*.b.example.com"))),
	}, {
		Name:              "a trigger that has lost to it does not hold up the wildcard's namespace",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, rt.With(wildcard, rt.In("ns")), rt.With(web, rt.In("other"), rt.Older, taken(""))},
		WantStatusUpdates: rt.Updates(web),
	}, {
		Name:              "nobody owns a public suffix",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, trigger("all", host("*.com"), rt.In("other"), rt.Older)},
		WantStatusUpdates: rt.Updates(web),
	}, {
		Name:    "a wildcard owns no name that was in use",
		Objects: rt.Objects{web, hello, wildcard},
	}, {
		Name:    "though the wildcard is an old trigger that has been edited",
		Objects: rt.Objects{web, hello, rt.With(wildcard, rt.Older, claimedAt(after))},
	}, {
		Name:              "nor one that was asked for earlier, while no controller ran",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, rt.With(wildcard, claimedAt(after))},
		WantStatusUpdates: rt.Updates(web),
	}, {
		Name:              "an old trigger cannot be edited into a name",
		Objects:           rt.Objects{rt.With(trigger("web", rt.Older), host("a.b.example.com")), hello, wildcard},
		WantStatusUpdates: rt.Updates(rt.With(web, rt.Older, taken("a.b.example.com"))),
	}, {
		Name:              "a status of the first release goes by the triggers' ages",
		Objects:           rt.Objects{rt.With(web, unclaimed), hello, rt.With(wildcard, rt.Older, unclaimed)},
		WantStatusUpdates: rt.Updates(rt.With(web, taken("a.b.example.com"))),
	}, {
		Name:              "a further trigger inherits its namespace's claim",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, wildcard, rt.With(trigger("first", host("a.b.example.com"), path("/first")), claimedAt(before))},
		WantStatusUpdates: rt.Updates(rt.With(web, claimedAt(before))),
	}, {
		Name:              "so does a name below the namespace's own wildcard",
		Objects:           rt.Objects{rt.With(web, rt.NoStatus), hello, wildcard, rt.With(trigger("first", host("*.b.example.com")), claimedAt(before))},
		WantStatusUpdates: rt.Updates(rt.With(web, claimedAt(before))),
	}}.Test(t, factory)
}

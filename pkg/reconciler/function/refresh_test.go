package function

import (
	"slices"
	"testing"

	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func TestPacing(t *testing.T) {
	old, rotated, interval := rt.Secret("hunter2"), rt.Secret("swordfish"), config.Default().RolloutInterval
	versions := func(name string) (before, after rt.Version) {
		fn := rt.Function(name, rt.OnDeployment, rt.UsesSecret)
		return rt.VersionOf(fn, old), rt.VersionOf(fn, rotated)
	}
	before, after := versions("hello")
	edited := after.Then(hello(rt.OnDeployment, rt.UsesSecret, rt.NewCode), rotated)

	// behind puts hello in line after a neighbour that has just taken its turn, asleep or with a pod.
	behind := func(neighboursPods int32, objects rt.Objects, row rtesting.TableRow) rtesting.TableRow {
		before, after := versions("neighbour")
		neighbour := rt.Objects{fn(after, pods(neighboursPods)), after.Stored, after.Code, rt.ServiceOf(after.Function), before.Deployment(neighboursPods, 0)}
		row.Objects = slices.Concat(objects, neighbour, rt.Objects{rotated})
		if neighboursPods > 0 {
			row.Objects = append(row.Objects, before.Serving("n"))
		}
		row.OtherTestData = rt.Before(func(w *rt.World) { w.Pass("ns/neighbour", 0) })
		return row
	}
	awake := world(after, was(pods(1), rollingOut), after.Code, before.Deployment(1, 0), before.Serving("a"))
	asleep := world(after, nil, after.Code, before.Deployment(0, 0))

	// A third function waits behind the neighbour, and is then made invalid.
	leaverBefore, leaver := versions("leaver")
	overtaking := behind(1, slices.Concat(awake, rt.Objects{fn(leaver), leaver.Stored, leaver.Code, rt.ServiceOf(leaver.Function), leaverBefore.Deployment(1, 0)}),
		rtesting.TableRow{Name: "one that has left the line delays nobody", WantErr: true, PostConditions: rt.Requeued(interval)})
	overtaking.OtherTestData = rt.Before(func(w *rt.World) {
		w.Pass("ns/neighbour", 0)
		w.Pass("ns/leaver", 0)
		w.Cache(fn(leaver, rt.On(func(fn *v1.Function) { fn.Spec.Timeout = "never" })))
		w.Pass("ns/leaver", 0)
	})

	rtesting.TableTest{
		overtaking,
		behind(1, awake, rtesting.TableRow{Name: "a Deployment with pods waits its turn", WantErr: true, PostConditions: rt.Requeued(interval)}),
		behind(0, asleep, rtesting.TableRow{Name: "so does one that is asleep", WantErr: true, PostConditions: rt.Requeued(interval)}),
		behind(0, awake, rtesting.TableRow{Name: "sleepers delay none that has pods", WantUpdates: rt.Updates(after.Deployment(1, 0))}),
		behind(1, world(after, nil, after.Code, before.Deployment(1, 0)), rtesting.TableRow{
			Name: "one that is waking starts no second pod", WantErr: true, PostConditions: rt.Requeued(interval),
		}),
		behind(1, world(after, was(rt.Recorded(before.Failure("a", "Crashed", "why"))), after.Code, before.Deployment(1, 0)), rtesting.TableRow{
			Name: "one that is broken does not wait", WantUpdates: rt.Updates(after.Deployment(1, 0)),
		}),
		behind(0, world(edited, was(loading), after.Stored, edited.Code, before.Deployment(0, 0)), rtesting.TableRow{
			Name: "nor does new code", WantUpdates: rt.Updates(edited.Deployment(0, 1)),
		}),
	}.Test(t, factory)
}

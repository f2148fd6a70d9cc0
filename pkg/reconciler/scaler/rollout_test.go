package scaler

import (
	"testing"

	rtesting "knative.dev/pkg/reconciler/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func TestEachTrackIsScaledAlone(t *testing.T) {
	const candidateKey = key + "-candidate"
	held := pooled.ThenCandidate(hello(rt.NewCode, rt.HeldAtTen))
	both := rt.Objects{held.Function, node, gateway, pooled.Stored, held.Stored, rt.ServiceOf(hello()), held.CandidateService(), pooled.Serving("released"), held.Serving("candidate")}
	idleOn := func(key string) map[string]any {
		return rt.Before(func(w *rt.World) { w.Pass(key, rt.ServiceOf(hello()).Status.Limits.IdleTimeout.Duration) })
	}
	rtesting.TableTest{{
		Name:          "the released revision goes idle",
		Objects:       both,
		OtherTestData: idleOn(key),
		WantDeletes:   rt.Deletes(pooled.Serving("released")),
	}, {
		Name:          "the candidate goes idle",
		Key:           candidateKey,
		Objects:       both,
		OtherTestData: idleOn(candidateKey),
		WantDeletes:   rt.Deletes(held.Serving("candidate")),
	}}.Test(t, factory(0))

	deployed := contained.ThenCandidate(hello(rt.OnContainer, rt.HeldAtTen, rt.On(func(fn *v1.Function) { fn.Spec.Image = "app:2" })))
	asleep := rt.Objects{gateway, contained.Stored, deployed.Stored, deployed.CandidateService(), contained.Deployment(0, 0), deployed.Deployment(0, 0)}
	rtesting.TableTest{{
		Name:        "a call to the candidate wakes its own Deployment",
		Key:         candidateKey,
		Objects:     append(rt.Objects{deployed.Function}, asleep...),
		WantPatches: patches{scale(deployed.Deployment(0, 0), 1)},
		WantErr:     true,
	}, {
		Name:    "a candidate that the status does not have is not scaled",
		Key:     candidateKey,
		Objects: append(rt.Objects{contained.Function}, asleep...),
	}}.Test(t, factory(1))
}

package controlplane

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	stokeclient "stoke.dev/stoke/pkg/client/injection/client/fake"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
	"stoke.dev/stoke/pkg/reconciler/environment"
	"stoke.dev/stoke/pkg/reconciler/function"
	"stoke.dev/stoke/pkg/reconciler/scaler"
	"stoke.dev/stoke/pkg/reconciler/serverlessservice"
)

// rollout is a Function with minPods: 1, under the controllers that deploy it.
type rollout struct{ *rt.Cluster }

func (r rollout) function() *v1.Function {
	fn, err := stokeclient.Get(r.Ctx).StokeV1().Functions("ns").Get(r.Ctx, "hello", metav1.GetOptions{})
	if err != nil {
		r.Fatal("Get() =", err)
	}
	return fn
}

// servingRevisions returns the revisions of the pods that take calls.
func (r rollout) servingRevisions() sets.Set[string] {
	revisions := sets.New[string]()
	for _, pod := range r.Pods() {
		if podstatus.IsServing(&pod) {
			revisions.Insert(pod.Labels[stoke.RevisionLabelKey])
		}
	}
	return revisions
}

func (r rollout) deleteServingPods() {
	for _, pod := range r.Pods() {
		if !podstatus.IsServing(&pod) {
			continue
		}
		if err := kubeclient.Get(r.Ctx).CoreV1().Pods("ns").Delete(r.Ctx, pod.Name, metav1.DeleteOptions{}); err != nil {
			r.Fatal("Delete() =", err)
		}
	}
}

func (r rollout) deploy(executor v1.Executor, code string) {
	fn := r.function()
	fn.Generation++
	fn.Spec.Executor, fn.Spec.Source.Inline["index.js"] = executor, code
	if _, err := stokeclient.Get(r.Ctx).StokeV1().Functions("ns").Update(r.Ctx, fn, metav1.UpdateOptions{}); err != nil {
		r.Fatal("Update() =", err)
	}
}

func (r rollout) await(what string, holds func(*v1.Function) bool) (latest string) {
	r.Helper()
	r.Await(what, []string{"ns/node", "ns/hello"}, func() bool {
		fn := r.function()
		return fn.Status.ObservedGeneration == fn.Generation && holds(fn)
	})
	return r.function().Status.LatestRevision
}

func (r rollout) awaitLatest() string {
	r.Helper()
	return r.await("only the latest revision serves", func(fn *v1.Function) bool {
		latest := fn.Status.LatestRevision
		return fn.Status.GetCondition(v1.FunctionConditionVersionReady).IsTrue() &&
			fn.Status.ProvenRevision == latest && fn.Status.ServingRevision == latest && r.servingRevisions().Equal(sets.New(latest))
	})
}

// The Function reconciler says which revision serves, and the scaler starts and stops the pods. Neither tells the other
// what it has decided, so only a test of both can show that they agree.
func TestStatusAndPodsAgreeThroughRollouts(t *testing.T) {
	executors := []v1.Executor{v1.ExecutorPool, v1.ExecutorDeployment}
	for _, from := range executors {
		for _, to := range executors {
			t.Run(string(from)+" to "+string(to), func(t *testing.T) {
				fn := rt.Function("hello", rt.NoStatus, rt.On(func(fn *v1.Function) { fn.Spec.Executor, fn.Spec.Scaling.MinPods = from, 1 }))
				r := rollout{rt.NewCluster(t, rt.Objects{rt.Namespace, rt.Activator(1), rt.Environment("node", rt.NoStatus), fn},
					environment.NewController, function.NewController, serverlessservice.NewController, scaler.NewController)}
				first := r.awaitLatest()

				r.Invariant = func() {
					if serving, pods := r.function().Status.ServingRevision, r.servingRevisions(); serving != first || !pods.Equal(sets.New(first)) {
						t.Fatalf("With broken code deployed, the status names %q and the pods run %v; want both to stay with %q", serving, sets.List(pods), first)
					}
				}
				r.deploy(to, rt.BrokenCode)
				broken := r.await("the failure is recorded", func(fn *v1.Function) bool {
					return fn.Status.GetCondition(v1.FunctionConditionVersionReady).IsFalse() && fn.Status.LastFailure != nil
				})
				if failure := r.function().Status.LastFailure; failure.Revision != broken || broken == first {
					t.Errorf("The failure is of %q, want it of the new revision %q", failure.Revision, broken)
				}

				r.Invariant = nil
				r.deleteServingPods()
				r.await("a new pod runs the first revision", func(*v1.Function) bool { return r.servingRevisions().Equal(sets.New(first)) })

				r.Invariant = func() {
					if serving := r.function().Status.ServingRevision; r.servingRevisions().Len() == 0 || serving == "" || serving == broken {
						t.Fatalf("During the rollout, the status names %q and the pods run %v", serving, sets.List(r.servingRevisions()))
					}
				}
				r.deploy(to, "mended")
				if mended := r.awaitLatest(); mended == first || mended == broken {
					t.Errorf("The mended code has the revision %q of earlier code", mended)
				}
			})
		}
	}
}

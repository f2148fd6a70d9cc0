package target

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/cache"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	rt "stoke.dev/stoke/pkg/internal/reconcilertest"
)

func TestResolve(t *testing.T) {
	type answers struct {
		Exists, IsReady, CanAnswer, IsRoutable, HasLimits bool
		Outage                                            string
	}
	function, service := v1.Target{Name: "hello"}, v1.Target{Kind: v1.TargetKindServerlessService, Name: "hello"}
	hello, works := rt.Function("hello"), answers{true, true, true, true, true, ""}
	failsToLoad := rt.False(v1.FunctionConditionVersionReady, v1.ReasonLoadFailed, "SyntaxError")
	notServing := rt.On(func(fn *v1.Function) { fn.Status.MarkNotServing() })
	for _, test := range []struct {
		name    string
		target  v1.Target
		objects rt.Objects
		want    answers
	}{
		{"a Function", function, rt.Objects{hello, rt.ServiceOf(hello)}, works},
		{"one in another namespace", function, rt.Objects{rt.With(hello, rt.In("other"))}, answers{}},
		{"one that is new", function, rt.Objects{rt.With(hello, rt.NoStatus)}, answers{Exists: true}},
		{"one whose old code answers", function, rt.Objects{rt.With(hello, failsToLoad), rt.ServiceOf(hello)}, answers{true, false, true, true, true, ""}},
		{"one with no code that works", function, rt.Objects{rt.With(hello, failsToLoad, notServing), rt.ServiceOf(hello)}, answers{true, false, false, true, true, "SyntaxError"}},
		{"a user's ServerlessService is no Function", function, rt.Objects{rt.Service("hello")}, answers{}},
		{"nor is it the service of a Function of its name", function, rt.Objects{hello, rt.Service("hello")}, answers{true, true, true, true, false, ""}},
		{"a ServerlessService", service, rt.Objects{rt.Service("hello")}, works},
		{"one whose pods fail", service, rt.Objects{rt.Service("hello", rt.False(v1.ServerlessServiceConditionPodsHealthy, v1.ReasonCrashed, "exit 1"))}, answers{true, false, false, true, true, "exit 1"}},
		{"a Function is no ServerlessService", service, rt.Objects{hello}, answers{}},
	} {
		t.Run(test.name, func(t *testing.T) {
			functions, services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
			for _, obj := range test.objects {
				store := services
				if _, ok := obj.(*v1.Function); ok {
					store = functions
				}
				if err := store.Add(obj); err != nil {
					t.Fatal("Add() =", err)
				}
			}
			got := Resolver{listers.NewFunctionLister(functions), listers.NewServerlessServiceLister(services)}.Resolve("ns", test.target)
			if diff := cmp.Diff(test.want, answers{got.Exists(), got.IsReady(), got.CanAnswer(), got.IsRoutable(), got.Limits() != nil, got.Outage()}); diff != "" {
				t.Error("Resolve() (-want, +got):", diff)
			}
		})
	}
}

func TestLimitsAllowForACandidate(t *testing.T) {
	hello := rt.Function("hello")
	functions, services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	err := errors.Join(
		functions.Add(hello),
		services.Add(rt.ServiceOf(hello, rt.On(func(sks *v1.ServerlessService) { sks.Spec.Split = &v1.Split{Service: "candidate"} }))),
		services.Add(rt.Service("candidate", rt.On(func(sks *v1.ServerlessService) { sks.Spec.Timeout, sks.Spec.StartTimeout = "30m", "1s" }))),
	)
	if err != nil {
		t.Fatal("Add() =", err)
	}
	got := Resolver{listers.NewFunctionLister(functions), listers.NewServerlessServiceLister(services)}.Resolve("ns", v1.Target{Name: "hello"}).Limits()
	if diff := cmp.Diff([]time.Duration{30 * time.Minute, 2 * time.Minute}, []time.Duration{got.Timeout.Duration, got.StartTimeout.Duration}); diff != "" {
		t.Error("timeout and startTimeout (-want, +got):", diff)
	}
}

package cluster

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
)

// Host returns a host that no other namespace uses. Routes with no host are shared by all.
func Host(namespace, name string) string { return name + "." + namespace + ".test" }

// Route sends every GET and POST of a host of its own to the target, and waits until all gateways know.
// It does not call the target, so one that is asleep stays so.
func (c *Cluster) Route(ctx context.Context, target Object) (call.Request, error) {
	namespace, name := target.GetNamespace(), target.GetName()
	request := call.Request{Address: c.Gateway, Host: Host(namespace, name)}
	if err := c.AwaitReady(ctx, &v1.ServerlessService{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}); err != nil {
		return request, err
	}
	trigger := build.Trigger(name, v1.HTTPTriggerSpec{
		Host:    request.Host,
		Prefix:  "/",
		Methods: []string{http.MethodGet, http.MethodPost},
		Targets: []v1.WeightedTarget{{Target: v1.Target{Kind: v1.TargetKind(kindOf(target).Kind), Name: name}}},
	})
	if err := c.Create(ctx, namespace, trigger); err != nil {
		return request, err
	}
	probe := request
	probe.Method = http.MethodOptions
	return request, c.AwaitAtEveryGateway(ctx, probe, call.Refused(http.StatusMethodNotAllowed, "method-not-allowed"))
}

// AllowAsync lets the callers of a route that Route has made ask for async calls, and returns a call that does.
func (c *Cluster) AllowAsync(ctx context.Context, target Object, request call.Request) (call.Request, error) {
	trigger := &v1.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: target.GetNamespace(), Name: target.GetName()}}
	if err := c.Update(ctx, trigger, func() { trigger.Spec.Async = v1.AsyncOnRequest }); err != nil {
		return request, err
	}
	// The status shows when gateways are told, so few of the probes reach the target.
	if err := c.AwaitReady(ctx, trigger); err != nil {
		return request, err
	}
	err := c.AwaitAtEveryGateway(ctx, request.WithHeader(stoke.AsyncHeader, "probe"), call.Refused(http.StatusBadRequest, "bad-async"))
	return request.WithHeader(stoke.AsyncHeader, "true"), err
}

package gateway

import (
	"context"
	"crypto/tls"
	"slices"
	"testing"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeclient "knative.dev/pkg/client/injection/kube/client/fake"
	filteredfactory "knative.dev/pkg/client/injection/kube/informers/factory/filtered"
	"knative.dev/pkg/logging"
	reconcilertesting "knative.dev/pkg/reconciler/testing"
	"knative.dev/pkg/system"

	stokeclient "stoke.dev/stoke/pkg/client/injection/client/fake"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/identity"

	_ "knative.dev/pkg/client/injection/kube/informers/core/v1/namespace/fake"
	_ "knative.dev/pkg/client/injection/kube/informers/discovery/v1/endpointslice/filtered/fake"
	_ "knative.dev/pkg/client/injection/kube/informers/factory/filtered/fake"
	_ "knative.dev/pkg/system/testing"

	"k8s.io/apimachinery/pkg/types"

	_ "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/httptrigger/fake"
	_ "stoke.dev/stoke/pkg/client/injection/informers/stoke/v1/serverlessservice/fake"
)

// watching returns a gateway that follows the fake clients of the context.
func watching(t *testing.T) (context.Context, *fixture) {
	ctx, cancel, informers := reconcilertesting.SetupFakeContextWithCancel(t, func(ctx context.Context) context.Context {
		return filteredfactory.WithSelectors(logging.WithLogger(ctx, zap.NewNop().Sugar()), sliceSelector)
	})
	f := newOffline(t, "gateway")
	synced, start := f.watch(ctx)
	f.listen()
	wait := testutil.Must(reconcilertesting.RunAndSyncInformers(ctx, informers...))
	start()
	t.Cleanup(func() { cancel(); wait() })
	for _, hasSynced := range synced {
		eventually(t, "the tables are full", hasSynced)
	}
	return ctx, f
}

func TestWatchFollowsRoutesServicesAndPods(t *testing.T) {
	ctx, f := watching(t)
	stoke, endpointSlices := stokeclient.Get(ctx).StokeV1(), kubeclient.Get(ctx).DiscoveryV1().EndpointSlices(namespace)
	becomes := func(what string, want reply) {
		t.Helper()
		eventually(t, what, func() bool { return f.get("/") == want })
	}
	missing, asleep := reply{Status: 503, Error: "target-missing"}, reply{Status: 503, Error: "start-timeout"}

	route := trigger("fn", pathOnly("/"))
	route.Name = "route"
	testutil.Must(stoke.HTTPTriggers(namespace).Create(ctx, route, metav1.CreateOptions{}))
	becomes("the route is known", missing)

	sks := testutil.Must(stoke.ServerlessServices(namespace).Create(ctx, function("fn", startTimeout(0)), metav1.CreateOptions{}))
	becomes("the service is known", asleep)

	pods := slice(namespace, labels.RolePrivate, f.namedPod("pod"))
	pods.Labels[labels.ServiceKey], pods.Labels[labels.ServiceUIDKey] = sks.Name, string(sks.UID)
	testutil.Must(endpointSlices.Create(ctx, pods, metav1.CreateOptions{}))
	becomes("the pod is known", ok("pod"))

	sks.UID = "successor"
	testutil.Must(stoke.ServerlessServices(namespace).Update(ctx, sks, metav1.UpdateOptions{}))
	becomes("a recreated service has none of the old pods", asleep)
	pods.Labels[labels.ServiceUIDKey] = string(sks.UID)
	testutil.Must(endpointSlices.Update(ctx, pods, metav1.UpdateOptions{}))
	becomes("it has its own", ok("pod"))

	testutil.Check(t, "Delete()", nil, endpointSlices.Delete(ctx, pods.Name, metav1.DeleteOptions{}))
	becomes("the pod is gone", asleep)
	testutil.Check(t, "Delete()", nil, stoke.ServerlessServices(namespace).Delete(ctx, sks.Name, metav1.DeleteOptions{}))
	becomes("the service is gone", missing)
	testutil.Check(t, "Delete()", nil, stoke.HTTPTriggers(namespace).Delete(ctx, route.Name, metav1.DeleteOptions{}))
	becomes("the route is gone", reply{Status: 404, Error: "no-route"})
}

func TestWatchFindsPeersAndControllers(t *testing.T) {
	ctx, f := watching(t)
	endpointSlices := kubeclient.Get(ctx).DiscoveryV1().EndpointSlices(system.Namespace())

	testutil.Must(endpointSlices.Create(ctx, slice(system.Namespace(), labels.RoleActivator, notReady(endpoint("draining", 0)), endpoint("ready", 0)), metav1.CreateOptions{}))
	eventually(t, "the ready gateway is the only peer", func() bool {
		return !slices.ContainsFunc([]types.UID{"a", "b", "c", "d", "e", "f", "g", "h"}, func(service types.UID) bool {
			owner := f.owners.Of(service)
			return owner == nil || owner.TargetRef.Name != "ready"
		})
	})

	listener := testutil.Must(tls.Listen("tcp", "127.0.0.1:0", testutil.Must(identity.New(controllerSeed)).TLS(testutil.Must(identity.New(gatewaySeed)).Public)))
	collector := demand.NewCollector()
	go collector.Serve(ctx, listener)
	go f.tally.Report(ctx, f.trials.Snapshot, f.reporter.Send)
	replica := notReady(endpoint("controller", portOf(listener.Addr())))
	testutil.Must(endpointSlices.Create(ctx, slice(system.Namespace(), labels.RoleController, replica), metav1.CreateOptions{}))
	eventually(t, "even a controller that is not ready gets reports", func() bool { return collector.Reporting().Has(f.name) })
}

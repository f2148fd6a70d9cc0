package index

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/system"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/testutil"

	_ "knative.dev/pkg/system/testing"
)

func indexerOf(t *testing.T, objects ...any) cache.Indexer {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	testutil.Check(t, "Replace()", nil, indexer.Replace(objects, ""))
	return indexer
}

func TestOwnerIsBelievedOnlyInItsNamespace(t *testing.T) {
	pod := func(namespace, name string, owner types.UID, controller bool) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, OwnerReferences: []metav1.OwnerReference{{UID: owner, Controller: &controller}},
		}}
	}
	a, b := pod("team", "a", "uid", true), pod("team", "b", "uid", true)
	indexer := indexerOf(t, b, a, pod("other", "forged", "uid", true), pod("team", "old", "old-uid", true), pod("team", "shared", "uid", false))
	for range 2 { // Reconcilers share a cache, and each adds the index.
		testutil.Check(t, "Of()", []*corev1.Pod{a, b}, ByOwner[*corev1.Pod](indexer).Of(&metav1.ObjectMeta{Namespace: "team", UID: "uid"}))
	}
}

func TestHandlers(t *testing.T) {
	pod := func(name string, uid types.UID, phase corev1.PodPhase) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}, Status: corev1.PodStatus{Phase: phase}}
	}
	type handler = cache.ResourceEventHandler
	old, one, both := pod("old", "1", "Running"), []string{"old"}, []string{"old", "new"}
	for _, test := range []struct {
		name         string
		event        func(handler)
		all, changes []string
	}{
		{"an addition", func(h handler) { h.OnAdd(old, true) }, one, one},
		{"an update that does not matter", func(h handler) { h.OnUpdate(old, pod("new", "1", "Running")) }, both, nil},
		{"one that does", func(h handler) { h.OnUpdate(old, pod("new", "1", "Failed")) }, both, both},
		{"a re-creation seen as an update", func(h handler) { h.OnUpdate(old, pod("new", "2", "Running")) }, both, both},
		{"a deletion", func(h handler) { h.OnDelete(old) }, one, one},
		{"a tombstone", func(h handler) { h.OnDelete(cache.DeletedFinalStateUnknown{Obj: old}) }, one, one},
		{"an empty tombstone", func(h handler) { h.OnDelete(cache.DeletedFinalStateUnknown{}) }, nil, nil},
	} {
		var all, changes []string
		test.event(Handler(func(p *corev1.Pod) { all = append(all, p.Name) }))
		test.event(HandleChanges(func(p *corev1.Pod) corev1.PodPhase { return p.Status.Phase }, func(p *corev1.Pod) { changes = append(changes, p.Name) }))
		testutil.Check(t, "Handler() of "+test.name, test.all, all)
		testutil.Check(t, "HandleChanges() of "+test.name, test.changes, changes)
	}
}

func TestEnvironmentEnqueuesItsFunctions(t *testing.T) {
	function := func(namespace, name, environment string) *v1.Function {
		return &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: v1.FunctionSpec{Environment: environment}}
	}
	var enqueued []string
	fallsBack := function("team", "d", "python")
	fallsBack.Status.LatestRevision, fallsBack.Status.ProvenRevision = "new", "old"
	handler := FunctionsByEnvironment(indexerOf(t, fallsBack, function("team", "a", "node"), function("team", "b", "python"), function("other", "c", "node"))).
		Enqueue(func(fn any) { enqueued = append(enqueued, fn.(*v1.Function).Name) })

	env := &v1.Environment{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "node"}}
	handler.OnUpdate(env, env.DeepCopy())
	testutil.Check(t, "After a resync", nil, enqueued)
	handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: env})
	testutil.Check(t, "After a tombstone", []string{"a", "d"}, enqueued)
}

func TestEndpoints(t *testing.T) {
	pod := func(address string, ready *bool) discoveryv1.Endpoint {
		return discoveryv1.Endpoint{
			Addresses: []string{address}, TargetRef: &corev1.ObjectReference{UID: types.UID(address)},
			Conditions: discoveryv1.EndpointConditions{Ready: ready},
		}
	}
	slice := func(namespace, name, role, service string, pods ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
		return &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{labels.RoleKey: role, labels.ServiceUIDKey: service}},
			Ports:      []discoveryv1.EndpointPort{{Port: new(int32(80))}},
			Endpoints:  pods,
		}
	}
	addresses := func(endpoints []Endpoint) (all []string) {
		for _, e := range endpoints {
			all = append(all, e.HostPort(e.Port))
		}
		return all
	}
	wrong := pod("wrong", nil)
	portless := slice("team", "portless", labels.RolePrivate, "uid", wrong)
	portless.Ports = nil
	endpoints := EndpointsByService(indexerOf(t,
		slice("team", "1", labels.RolePrivate, "uid", pod("moving", new(true)), pod("starting", new(false)), discoveryv1.Endpoint{Addresses: []string{"no-pod"}}),
		slice("team", "2", labels.RolePrivate, "uid", pod("moving", new(true)), pod("fd00::1", nil)),
		portless,
		slice("team", "public", labels.RolePublic, "uid", wrong),
		slice("team", "predecessor", labels.RolePrivate, "old-uid", wrong),
		slice("other", "forged", labels.RolePrivate, "uid", wrong),
		slice("team", "false-gateways", labels.RoleActivator, "", wrong),
		slice("team", "false-controllers", labels.RoleController, "", wrong),
		slice(system.Namespace(), "gateways", labels.RoleActivator, "", pod("gateway", nil)),
		slice(system.Namespace(), "controllers", labels.RoleController, "", pod("controller", nil)),
	))

	pods := endpoints.Pods(&metav1.ObjectMeta{Namespace: "team", UID: "uid"})
	testutil.Check(t, "Pods()", []string{"moving:80", "starting:80", "[fd00::1]:80"}, addresses(pods))
	testutil.Check(t, "Ready()", []string{"moving:80", "[fd00::1]:80"}, addresses(Ready(pods)))
	testutil.Check(t, "Gateways()", []string{"gateway:80"}, addresses(endpoints.Gateways()))
	testutil.Check(t, "Controllers()", []string{"controller:80"}, addresses(endpoints.Controllers()))
}

func TestNameIsSharedOnlyByOneDefinition(t *testing.T) {
	indexer := indexerOf(t)
	ByOwner[*corev1.Pod](indexer)
	ByOwner[*corev1.Pod](indexer)
	testutil.Check(t, "Indexes", 1, len(indexer.GetIndexers()))
	defer func() { testutil.Check(t, "New() with other keys panics", true, recover() != nil) }()
	New(indexer, "owner", func(*corev1.Pod) []string { return nil })
}

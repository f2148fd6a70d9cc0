package workload

import (
	"context"
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	discoveryfake "k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	duckv1 "stoke.dev/stoke/pkg/apis/duck/v1"
	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// informers has one informer, of Deployments, which never runs.
type informers struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
	asked   []string
}

func (i *informers) Get(_ context.Context, gvr schema.GroupVersionResource) (cache.SharedIndexInformer, cache.GenericLister, error) {
	if i.asked = append(i.asked, gvr.Resource); gvr.Resource != "deployments" {
		return nil, nil, apierrors.NewForbidden(gvr.GroupResource(), "", errors.New("no role"))
	}
	return i, nil, nil
}

func (i *informers) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.handler = h
	return nil, nil
}

func newCache(t *testing.T, w *duckv1.PodScalable, enqueue func(types.NamespacedName)) (*Cache, *informers) {
	discovery := &discoveryfake.FakeDiscovery{Fake: &clienttesting.Fake{Resources: []*metav1.APIResourceList{{
		GroupVersion: "apps/v1",
		APIResources: []metav1.APIResource{
			{Name: "deployments/status", Kind: "Deployment"}, {Name: "deployments", Kind: "Deployment", Namespaced: true}, {Name: "deployments/scale"},
			{Name: "statefulsets", Kind: "StatefulSet", Namespaced: true}, {Name: "statefulsets/scale"},
			{Name: "daemonsets", Kind: "DaemonSet", Namespaced: true},
		},
	}}}}
	i := &informers{SharedIndexInformer: cache.NewSharedIndexInformer(&cache.ListWatch{}, w, 0, cache.Indexers{})}
	services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	testutil.Check(t, "Add()", nil, errors.Join(i.GetStore().Add(w), services.Add(service())))
	return NewCache(t.Context(), discovery, i, ServicesByTarget(services), enqueue), i
}

func TestOnlyScalableKindsAreWatched(t *testing.T) {
	c, informers := newCache(t, scalable(1), nil)
	for _, test := range []struct{ namespace, apiVersion, kind, reason string }{
		{"team", "apps/v1", "Deployment", ""},
		{"other", "apps/v1", "Deployment", v1.ReasonTargetMissing},
		{"team", "apps/v1", "StatefulSet", v1.ReasonTargetNotScalable},
		{"team", "apps/v1", "DaemonSet", v1.ReasonTargetNotScalable},
		{"team", "apps/v1", "Unknown", v1.ReasonTargetNotScalable},
		{"team", "example.com/v1", "Deployment", v1.ReasonTargetNotScalable},
	} {
		_, err := c.Get(test.namespace, &v1.ScaleTargetRef{APIVersion: test.apiVersion, Kind: test.kind, Name: "app"})
		if fault := new(problem.Error); errors.As(err, &fault) != (err != nil) || fault.Reason != test.reason {
			t.Errorf("Get(%v) = %v", test, err)
		}
	}
	testutil.Check(t, "Informers asked for", []string{"deployments", "statefulsets"}, informers.asked)
}

func TestWorkloadLeadsToItsServices(t *testing.T) {
	var enqueued []string
	w := scalable(0)
	w.Labels = map[string]string{stoke.ScaledByLabelKey: "gone"}
	c, informers := newCache(t, w, func(key types.NamespacedName) { enqueued = append(enqueued, key.String()) })
	testutil.Check(t, "Watch()", nil, c.Watch(schema.FromAPIVersionAndKind("apps/v1", "Deployment")))
	c.EnqueueSleepers()
	informers.handler.OnDelete(cache.DeletedFinalStateUnknown{Obj: w})
	testutil.Check(t, "Keys", []string{"team/gone", "team/wiki", "team/gone"}, enqueued)
	for namespace, want := range map[string]int{"team": 1, "other": 0} {
		testutil.Check(t, "Sleepers in "+namespace, want, len(c.PutToSleepBy(types.NamespacedName{Namespace: namespace, Name: "gone"})))
	}
}

func TestSelector(t *testing.T) {
	for selector, want := range map[string]map[string]string{
		`{"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "In", "values": ["d"]}]}`: {"a": "b", "c": "d"},
		`{"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "Exists"}]}`:              nil,
		`"a=b"`: nil,
	} {
		w := &Workload{PodScalable: scalable(1)}
		w.Spec.Selector.Raw = []byte(selector)
		testutil.Check(t, selector, want, w.Selector())
	}
}

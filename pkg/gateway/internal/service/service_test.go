package service

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
)

var sks = &v1.ServerlessService{
	ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "fn", UID: "fn-uid"},
	Status:     v1.ServerlessServiceStatus{Limits: &v1.Limits{QueueDepth: 10}},
}

type fixture struct{ *Registry }

func newFixture() fixture { return fixture{NewRegistry(NewTally("gateway"))} }

// list gives the service these ready pods, as its EndpointSlices would.
func (f fixture) list(pods ...types.UID) *Service {
	var endpoints []index.Endpoint
	for _, uid := range pods {
		endpoints = append(endpoints, index.Endpoint{Port: 80, Endpoint: discoveryv1.Endpoint{Addresses: []string{"192.0.2.1"}, TargetRef: &corev1.ObjectReference{UID: uid}}})
	}
	f.Sync(index.KeyOf(sks), func() (*v1.ServerlessService, []index.Endpoint) { return sks, endpoints })
	return f.ByKey(index.KeyOf(sks))
}

func (f fixture) pause(paused bool) { f.Answer(demand.Answer{UID: sks.UID, Pause: &paused}) }

func inspect(s *Service) (queued int, pods []types.UID) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pods {
		pods = append(pods, p.uid)
	}
	return s.queue.Len(), pods
}

func TestPushedAddressExpiresUnlessConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		f.list()
		f.Answer(demand.Answer{UID: sks.UID, Pods: []demand.Pod{{UID: "confirmed", Address: "192.0.2.1:80"}, {UID: "forgotten", Address: "192.0.2.2:80"}}})
		s := f.list("confirmed")
		_, pods := inspect(s)
		testutil.Check(t, "Pods at first", []types.UID{"confirmed", "forgotten"}, pods)
		time.Sleep(pushedTTL)
		_, pods = inspect(s)
		testutil.Check(t, "Pods later", []types.UID{"confirmed"}, pods)
	})
}

func TestPauseHoldsRequests(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(fixture)
		want types.UID
	}{
		"until it is lifted": {func(f fixture) { f.pause(false) }, "old"},
		"until it runs out":  {func(fixture) { <-time.After(demand.PauseTTL) }, "old"},
		"until a new pod":    {func(f fixture) { f.list("old", "new") }, "new"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture()
				f.list("old")
				f.pause(true)
				s, granted := f.list("old"), make(chan *Pod, 1)
				go func() { granted <- testutil.Must(s.Acquire(t.Context(), time.Now().Add(time.Hour))) }()
				queued, _ := inspect(s)
				testutil.Check(t, "Calls that wait", 1, queued)
				test.end(f)
				queued, _ = inspect(s)
				testutil.Check(t, "Calls that still wait", 0, queued)
				testutil.Check(t, "The pod", test.want, (<-granted).uid)
			})
		})
	}
}

func TestPodThatDrainsAndReturnsIsNoLongerPaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture()
		s := f.list("pod")
		busy := testutil.Must(s.Acquire(t.Context(), time.Now()))
		f.pause(true)
		f.list()
		f.pause(false)
		f.list("pod")
		if p, err := s.Acquire(t.Context(), time.Now().Add(time.Hour)); p != busy {
			t.Errorf("Acquire() = %v, %v, want the pod that has returned", p, err)
		}
	})
}

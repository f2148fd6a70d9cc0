package election

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	clienttesting "k8s.io/client-go/testing"
	"knative.dev/pkg/hash"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"
	_ "knative.dev/pkg/system/testing"
)

type follower struct{ reconciler.LeaderAwareFuncs }

func (*follower) Reconcile(context.Context, string) error { return nil }

type replica struct {
	followers [2]follower
	held      sync.Map
	stop      func()
	cutOff    atomic.Bool
}

// link is a replica's connection to the leases. Once the link is cut, calls get no answer.
type link struct {
	kubernetes.Interface
	coordinationclient.CoordinationV1Interface
	coordinationclient.LeaseInterface
	isCut *atomic.Bool
}

func (l link) CoordinationV1() coordinationclient.CoordinationV1Interface { return l }
func (l link) Leases(string) coordinationclient.LeaseInterface            { return l }

func (l link) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	if l.isCut.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return l.LeaseInterface.Get(ctx, name, options)
}

func (l link) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if _, err := l.Get(ctx, lease.Name, metav1.GetOptions{}); err != nil {
		return nil, err
	}
	return l.LeaseInterface.Update(ctx, lease, options)
}

type world struct {
	*testing.T
	client   *fake.Clientset
	buckets  uint32
	ready    atomic.Int32
	replicas []*replica
}

// newWorld's API server refuses to write a stale copy of a lease. An election depends on that to have only one winner.
func newWorld(t *testing.T, buckets uint32) *world {
	client := fake.NewSimpleClientset()
	client.PrependReactor("update", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
		lease := action.(clienttesting.UpdateAction).GetObject().(*coordinationv1.Lease)
		stored, err := client.Tracker().Get(action.GetResource(), lease.Namespace, lease.Name)
		if err != nil || stored.(*coordinationv1.Lease).ResourceVersion != lease.ResourceVersion {
			return true, nil, apierrors.NewConflict(action.GetResource().GroupResource(), lease.Name, err)
		}
		lease.ResourceVersion += "."
		return false, nil, nil
	})
	return &world{T: t, client: client, buckets: buckets}
}

func (w *world) start() *replica {
	ctx, cancel := context.WithCancel(logging.WithLogger(w.Context(), zap.NewNop().Sugar()))
	r, e, done := &replica{}, &Election{}, make(chan error, 1)
	r.followers[0].PromoteFunc = func(bucket reconciler.Bucket, _ func(reconciler.Bucket, types.NamespacedName)) error {
		r.held.Store(bucket.Name(), nil)
		return nil
	}
	r.followers[0].DemoteFunc = func(bucket reconciler.Bucket) { r.held.Delete(bucket.Name()) }
	for i := range r.followers {
		e.Join(&r.followers[i], func(types.NamespacedName) {})
	}
	config := leaderelection.ComponentConfig{
		Component: "test", Buckets: w.buckets, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: time.Second,
	}
	client := link{Interface: w.client, LeaseInterface: w.client.CoordinationV1().Leases(system.Namespace()), isCut: &r.cutOff}
	go func() { done <- e.Run(ctx, client, config, func() int { return int(w.ready.Load()) }) }()
	r.stop = func() {
		cancel()
		if err := <-done; err != nil {
			w.Error(err)
		}
		w.ready.Add(-1)
	}
	w.ready.Add(1)
	w.replicas = append(w.replicas, r)
	return r
}

// expect checks, after a while, how many buckets each replica has, and that each key has one leader.
func (w *world) expect(after time.Duration, want ...int) {
	w.Helper()
	time.Sleep(after)
	synctest.Wait()
	var got []int
	for _, r := range w.replicas {
		got = append(got, 0)
		for range r.held.Range {
			got[len(got)-1]++
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("Buckets of each replica (-want, +got):\n%s", diff)
	}
	for i := range 100 {
		key, leaders := types.NamespacedName{Namespace: "ns", Name: fmt.Sprint(i)}, 0
		for _, r := range w.replicas {
			if r.followers[0].IsLeaderFor(key) && r.followers[1].IsLeaderFor(key) {
				leaders++
			}
		}
		if leaders != 1 {
			w.Fatalf("%s has %d leaders", key, leaders)
		}
	}
}

func TestReplicasShareTheBuckets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 4)
		first := w.start()
		w.expect(time.Second, 4)
		w.start()
		w.expect(5*time.Second, 2, 2)
		w.expect(5*minimumTerm, 2, 2)
		first.stop()
		w.expect(3*time.Second, 0, 4)
		w.start()
		w.expect(5*time.Second, 0, 2, 2)
	})
}

func TestOneBucketStaysWhereItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1)
		w.start()
		w.expect(time.Second, 1)
		w.start()
		w.expect(2*minimumTerm, 1, 0)
		leases, err := w.client.CoordinationV1().Leases(system.Namespace()).List(t.Context(), metav1.ListOptions{})
		if err != nil || len(leases.Items) != 1 || *leases.Items[0].Spec.LeaseTransitions != 0 {
			t.Errorf("The leases are %v, %v; want one that never changed hands", leases, err)
		}
	})
}

func TestReplicaThatTakesNoBucketCostsOnePauseATerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 4)
		w.ready.Add(1)
		w.start()
		for range 59 {
			w.expect(time.Second, 4)
		}
		time.Sleep(6 * time.Second)
		for range 50 {
			w.expect(time.Second, 4)
		}
	})
}

func TestLeaderThatIsCutOffStopsBeforeItsLeaseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1)
		first := w.start()
		w.expect(time.Second, 1)
		w.start()
		w.expect(time.Second, 1, 0)
		first.cutOff.Store(true)
		w.expect(10*time.Second, 1, 0)
		time.Sleep(2 * time.Second)
		if first.followers[0].IsLeaderFor(types.NamespacedName{}) {
			t.Error("It still leads after its renew-deadline")
		}
		w.expect(8*time.Second, 0, 1)

		first.cutOff.Store(false)
		first.stop()
		lease, err := w.client.CoordinationV1().Leases(system.Namespace()).Get(t.Context(), "test.00-of-01", metav1.GetOptions{})
		if err != nil || *lease.Spec.HolderIdentity == "" {
			t.Errorf("Once it has stopped, the lease is %v, %v; want it still to be the next leader's", lease, err)
		}
	})
}

func TestPromotionEnqueuesOnlyItsBucketsKeys(t *testing.T) {
	var (
		e         Election
		f         follower
		got, want []string
	)
	e.Join(&f, func(key types.NamespacedName) { got = append(got, key.Name) })
	// As in generated reconcilers, a promotion offers every key.
	f.PromoteFunc = func(bucket reconciler.Bucket, enqueue func(reconciler.Bucket, types.NamespacedName)) error {
		for i := range 100 {
			key := types.NamespacedName{Namespace: "ns", Name: fmt.Sprint(i)}
			if enqueue(bucket, key); bucket.Has(key) {
				want = append(want, key.Name)
			}
		}
		return nil
	}

	s := &lease{bucket: hash.NewBucketSet(sets.New("first", "second")).Buckets()[0], participants: e.participants, logger: zap.NewNop().Sugar()}
	ended, end := context.WithCancel(t.Context())
	end()
	if s.promote(ended); len(want) > 0 {
		t.Fatal("A member was promoted after the term had ended")
	}
	s.promote(t.Context())
	if len(want) == 0 || len(want) == 100 {
		t.Fatalf("One of two buckets has %d of 100 keys", len(want))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("Keys (-want, +got):\n%s", diff)
	}
}

package pace

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/reconciler"
)

// counter is a reconciler whose passes all take the same time and return the same result.
type counter struct {
	reconciler.LeaderAwareFuncs
	takes  time.Duration
	result error
	passes atomic.Int32
	seen   sync.Map
}

func (c *counter) Reconcile(_ context.Context, key string) error {
	c.seen.Store(key, nil)
	time.Sleep(c.takes)
	c.passes.Add(1)
	return c.result
}

func (*counter) IsLeaderFor(key types.NamespacedName) bool { return key.Namespace != "led-elsewhere" }

func run(t *testing.T, c *counter) (*controller.Impl, *Lanes) {
	impl := controller.NewContext(t.Context(), c, controller.ControllerOptions{Logger: zap.NewNop().Sugar()})
	lanes := LanesOf(t.Context(), impl)
	var running sync.WaitGroup
	running.Go(func() { _ = impl.RunContext(t.Context(), Workers) })
	t.Cleanup(running.Wait)
	return impl, lanes
}

func fill(lane *Lane, keys int) {
	for i := range keys {
		lane.EnqueueKey(key("a", fmt.Sprint(i)))
	}
}

func TestPaceOfALane(t *testing.T) {
	for _, test := range []struct {
		name         string
		lane         func(*Lanes) *Lane
		takes, after time.Duration
		least, most  int32
	}{
		{"a slow one starts at full speed", (*Lanes).Slow, 10 * time.Millisecond, 101 * time.Millisecond, 10, 10},
		{"then takes a tenth of the time", (*Lanes).Slow, 10 * time.Millisecond, 10 * time.Second, 100, 115},
		{"so quick passes go by sooner", (*Lanes).Slow, 100 * time.Microsecond, time.Second, 1000, 1000},
		{"and slow ones earn a rest too", (*Lanes).Slow, 150 * time.Millisecond, 10 * time.Second, 10, 15},
		{"a pass that hangs does not stop it", (*Lanes).Slow, time.Minute, 61 * time.Second, Workers, Workers},
		{"an urgent one keeps half the workers busy", (*Lanes).Urgent, 10 * time.Millisecond, time.Second, 400, 400},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := &counter{takes: test.takes}
				_, lanes := run(t, c)
				fill(test.lane(lanes), 1000)
				time.Sleep(test.after)
				synctest.Wait()
				if got := c.passes.Load(); got < test.least || got > test.most {
					t.Errorf("%d passes, want %d to %d", got, test.least, test.most)
				}
			})
		})
	}
}

func TestNothingWaitsForAResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &counter{takes: 10 * time.Millisecond}
		impl, lanes := run(t, c)
		slow := lanes.Slow()
		fill(slow, 1000)
		fill(lanes.Urgent(), 1000)
		time.Sleep(time.Second)

		impl.EnqueueKey(key("b", "new"))
		lanes.Slow().EnqueueKey(key("b", "refreshed"))
		synctest.Wait()
		for _, key := range []string{"b/new", "b/refreshed"} {
			if _, ok := c.seen.Load(key); !ok {
				t.Errorf("%s is waiting", key)
			}
		}

		slow.EnqueueKey(key("b", "in the same lane"))
		time.Sleep(30 * c.takes)
		if _, ok := c.seen.Load("b/in the same lane"); !ok {
			t.Error("Another namespace's key is waiting for its turn")
		}
	})
}

func TestRetriesAreSlow(t *testing.T) {
	const failing = 1000
	synctest.Test(t, func(t *testing.T) {
		c := &counter{takes: 10 * time.Millisecond, result: ErrRetry}
		impl, _ := run(t, c)
		for i := range failing {
			impl.EnqueueKey(key("a", fmt.Sprint(i)))
		}
		time.Sleep(RetryInterval + 10*time.Second)
		if retries := c.passes.Load() - failing; retries < 95 || retries > 115 {
			t.Errorf("%d retries in 10 s, want about 100", retries)
		}
	})
}

func TestLaneDropsKeysThatAnotherReplicaLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &counter{}
		_, lanes := run(t, c)
		lane := lanes.Slow()
		lane.EnqueueKey(key("led-elsewhere", "skipped"))
		lane.EnqueueKey(key("a", "own"))
		synctest.Wait()
		if _, ok := c.seen.Load("a/own"); !ok || c.passes.Load() != 1 {
			t.Errorf("%d passes, want that of a/own alone", c.passes.Load())
		}
	})
}

func TestControllerIsWrappedOnceAndHoldsNoElectionOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &counter{}
		c.PromoteFunc = func(reconciler.Bucket, func(reconciler.Bucket, types.NamespacedName)) error {
			t.Error("knative.dev/pkg has promoted the reconciler")
			return nil
		}
		impl, lanes := run(t, c)
		synctest.Wait()
		if again := LanesOf(t.Context(), impl); again != lanes || again.Leader() != reconciler.LeaderAware(c) {
			t.Error("A second call has wrapped the reconciler again")
		}
	})
}

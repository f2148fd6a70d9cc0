package pool

import (
	"slices"
	"testing"
	"time"

	clienttesting "k8s.io/client-go/testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
	"stoke.dev/stoke/pkg/internal/scaling/autoscaler"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestGrowNeverOvershoots(t *testing.T) {
	withCluster(t, 5, func(_ *testing.T, c *cluster, r *replica) {
		s := r.follow(spec("fn", "a"))
		for range 3 {
			for range 10 {
				go s.Grow(3)
			}
			c.settle()
		}
		s.Grow(1)
		c.expect("after many reports", tally{"fn a serving": 3, "warm": 2})
	})
}

func TestShrinkingKeepsTheOldestPod(t *testing.T) {
	withCluster(t, 1, func(t *testing.T, c *cluster, r *replica) {
		c.advance(time.Minute)
		c.refill(2)
		s := r.follow(spec("fn", "a"))
		c.resize(s, 3)
		s.Resize(1)
		testutil.Check(t, "Answer() before the deletions", []demand.Pod{{UID: "pod-1-uid", Address: "192.0.2.1:8888"}}, s.Answer().Pods)
		c.resize(s, 1)
		c.expect("at one", tally{"fn a serving": 1})

		c.client.ClearActions()
		c.resize(s, 0)
		c.expect("at zero", tally{})
		options := c.client.Actions()[0].(clienttesting.DeleteAction).GetDeleteOptions()
		testutil.Check(t, "The deletion's guard", "pod-1-uid", *options.Preconditions.UID)
		testutil.Check(t, "Seconds to drain", 130, *options.GracePeriodSeconds)
	})
}

func TestBadCodeIsRefusedAndTriedEverMoreRarely(t *testing.T) {
	withCluster(t, 6, func(t *testing.T, c *cluster, r *replica) {
		s := r.follow(spec("fn", bad))
		c.resize(s, 3)
		testutil.Check(t, "Answer()", demand.Answer{Refusal: v1.ReasonLoadFailed}, s.Answer())
		testutil.Check(t, "The failure on the pod", "SyntaxError", podstatus.FailureOf(c.pod("pod-1")).Message)

		for i, backoff := range []time.Duration{firstBackoff, 2 * firstBackoff} {
			testutil.Check(t, "The next pass", backoff, c.resize(s, 3))
			c.advance(backoff - 1)
			s.Grow(3)
			c.settle()
			c.expect("in the back-off", tally{"fn bad failed": 3 + i, "warm": 3 - i})
			c.advance(1)
			s.Grow(3)
			c.settle()
			c.expect("after it", tally{"fn bad failed": 4 + i, "warm": 2 - i})
		}

		s = r.follow(spec("fn", "fixed"))
		c.resize(s, 1)
		testutil.Check(t, "Pods that answer right after a fix", 1, len(s.Answer().Pods))
	})
}

func TestFailedPodStaysUntilItsFailureIsRecorded(t *testing.T) {
	withCluster(t, 2, func(_ *testing.T, c *cluster, r *replica) {
		p := spec("fn", bad)
		s := r.follow(p)
		c.resize(s, 2)
		c.resize(s, 0)
		c.expect("at first", tally{"fn bad failed": 2})
		p.Track.Function.Status.LastFailure = &v1.Failure{Pod: "pod-1"}
		c.resize(s, 0)
		c.expect("once one is recorded", tally{"fn bad failed": 1})
		c.advance(failureRecordTime)
		c.resize(s, 0)
		c.expect("in the end", tally{})
	})
}

func TestProvenRevisionAnswersFromZero(t *testing.T) {
	for name, test := range map[string]struct {
		latest      string
		initialPods int32
		other       string
	}{
		"the new code fails":                 {bad, 1, "fn bad failed"},
		"the new code hangs":                 {slow, 1, "fn slow loading"},
		"the new code fails, with no proofs": {bad, 0, "fn bad failed"},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 3, func(t *testing.T, c *cluster, r *replica) {
				p := update("fn", "a", test.latest)
				p.Limits.InitialPods = test.initialPods
				s := r.follow(p)
				c.resize(s, 0)
				for range 2 {
					s.Grow(1)
					c.advance(loadingInterval)
				}
				c.expect("on demand", tally{"fn a serving": 1, test.other: 1, "warm": 1})
				testutil.Check(t, "Refusal", "", s.Answer().Refusal)
				c.advance(loadTime)
			})
		})
	}
}

func TestObstacleRefusesOnlyWhenNoPodServes(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, c *cluster, r *replica) {
		c.resize(r.follow(spec("fn", "a")), 1)
		p := spec("fn", "a")
		p.Latest, p.Obstacle = nil, "SecretMissing"
		s := r.follow(p)
		c.resize(s, 2)
		c.expect("with the Secret gone", tally{"fn a serving": 1, "warm": 1})
		testutil.Check(t, "Refusal while a pod serves", "", s.Answer().Refusal)
		c.resize(s, 0)
		testutil.Check(t, "Answer() at zero", demand.Answer{Refusal: "SecretMissing"}, s.Answer())
	})
}

func TestRolloutStartsNewPodsBeforeOldOnesGo(t *testing.T) {
	for name, next := range map[string]*Spec{"with a proof": update("fn", "a", "b"), "with none": spec("fn", "b")} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 2, func(t *testing.T, c *cluster, r *replica) {
				c.resize(r.follow(spec("fn", "a")), 2)
				s := r.follow(next)
				for _, want := range []tally{{"fn a serving": 2}, {"fn a serving": 1, "fn b serving": 1}, {"fn b serving": 2}} {
					c.resize(s, 2)
					c.expect("in the rollout", want)
					testutil.Check(t, "Size", 2, s.Size().Pods)
					c.refill(1)
				}
				c.expect("after it", tally{"fn b serving": 2, "warm": 1})
			})
		})
	}
}

func TestRolloutLeavesWarmPodsForColdStarts(t *testing.T) {
	withCluster(t, 7, func(_ *testing.T, c *cluster, r *replica) {
		c.resize(r.follow(spec("fn", "a")), 3)
		next := spec("fn", "b")
		next.Latest.Environment = &v1.Environment{ObjectMeta: environment.ObjectMeta, Status: v1.EnvironmentStatus{PoolSize: 4}}
		// The second pass retires old pods, which must not make the rest of the rollout urgent.
		for range 3 {
			c.resize(r.follow(next), 3)
		}
		c.resize(r.follow(spec("cold", "a")), 2)
		c.expect("in the rollout", tally{"fn a serving": 1, "fn b serving": 2, "cold a serving": 2})
	})
}

func TestRefreshesBeginAQuarterOfThePoolAtATime(t *testing.T) {
	withCluster(t, 7, func(_ *testing.T, c *cluster, r *replica) {
		names := []string{"one", "two", "three"}
		for _, name := range names {
			c.resize(r.follow(spec(name, "a")), 1)
		}
		refresh := func() {
			for _, name := range slices.Concat(names, names) {
				next := spec(name, "b")
				next.Latest.Environment = &v1.Environment{ObjectMeta: environment.ObjectMeta, Status: v1.EnvironmentStatus{PoolSize: 4}}
				c.resize(r.follow(next), 1)
			}
		}
		refresh()
		c.expect("at first", tally{"one b serving": 1, "two a serving": 1, "three a serving": 1, "warm": 3})
		c.refill(1)
		refresh()
		c.expect("after the refill", tally{"one b serving": 1, "two b serving": 1, "three a serving": 1, "warm": 3})

		// Cold starts keep the pool from filling.
		c.resize(r.follow(spec("cold", "a")), 1)
		c.advance(briefStall + time.Second)
		c.refill(1)
		refresh()
		c.expect("after a stall", tally{"one b serving": 1, "two b serving": 1, "three b serving": 1, "cold a serving": 1, "warm": 2})
	})
}

func TestNewCodeOvertakesARefresh(t *testing.T) {
	withCluster(t, 2, func(_ *testing.T, c *cluster, r *replica) {
		c.resize(r.follow(spec("refreshed", "a")), 1)
		c.resize(r.follow(spec("edited", "a")), 1)
		c.resize(r.follow(spec("refreshed", "b")), 1)
		c.resize(r.follow(update("edited", "a", "b")), 1)
		c.refill(1)
		c.expect("after one more pod", tally{"refreshed a serving": 1, "edited a serving": 1, "edited b serving": 1})
	})
}

func TestOldPodsServeOnWhenTheNewVersionFails(t *testing.T) {
	withCluster(t, 4, func(_ *testing.T, c *cluster, r *replica) {
		c.resize(r.follow(spec("fn", "a")), 2)
		s := r.follow(spec("fn", bad))
		c.resize(s, 2)
		c.resize(s, 2)
		c.expect("after the failure", tally{"fn a serving": 2, "fn bad failed": 2})
	})
}

func TestProofLastsUntilTheStatusShowsIt(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, c *cluster, r *replica) {
		s := r.follow(update("fn", "a", "b"))
		c.resize(s, 0)
		c.resize(s, 0)
		testutil.Check(t, "Size()", autoscaler.Size{Pods: 1, Serving: 1, Proving: true}, s.Size())
		c.resize(r.follow(spec("fn", "b")), 0)
		c.expect("once proven", tally{"warm": 1})
	})
}

func TestCrashedPodIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(*cluster, *Set){
		"at once for a request": func(c *cluster, s *Set) { s.Grow(1); c.settle() },
		"later otherwise":       func(c *cluster, s *Set) { c.advance(c.resize(s, 1)); c.resize(s, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 2, func(t *testing.T, c *cluster, r *replica) {
				s := r.follow(spec("fn", "a"))
				c.resize(s, 1)
				c.edit("pod-1", crashed)
				c.settle()
				c.resize(s, 1)
				testutil.Check(t, "Answer() after the crash", demand.Answer{}, s.Answer())
				replace(c, s)
				testutil.Check(t, "Answer()", []demand.Pod{{UID: "pod-2-uid", Address: "192.0.2.2:8888"}}, s.Answer().Pods)
				c.advance(failureRecordTime)
				c.resize(s, 1)
				c.expect("in the end", tally{"fn a serving": 1})
			})
		})
	}
}

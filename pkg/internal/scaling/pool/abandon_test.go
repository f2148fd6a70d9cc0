package pool

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// distantAgent gets each claim a second after it was sent.
type distantAgent struct{ Agent }

func (a distantAgent) Claim(ctx context.Context, r *claim.Request) (claim.State, error) {
	<-time.After(time.Second)
	return a.Agent.Claim(ctx, r)
}

func TestAbandonedClaimSparesAPodThatAnotherReplicaWon(t *testing.T) {
	for name, then := range map[string]func(*cluster){
		"before its handover": func(*cluster) { synctest.Wait() },
		"after it":            (*cluster).settle,
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 0, func(t *testing.T, c *cluster, loser *replica) {
				loser.Dial = func(pod *corev1.Pod) Agent { return distantAgent{c.agents[pod.Name]} }
				c.refill(1)
				winner := c.addReplica()
				c.resize(loser.follow(spec("fn", "a")), 1)
				winner.follow(spec("other", "a")).Grow(1)
				then(c)

				c.resize(loser.follow(spec("fn", "b")), 1)
				c.advance(time.Second)
				testutil.Check(t, "Claims on the pod", 2, c.agents["pod-1"].claims)
				c.expect("in the end", tally{"other a serving": 1})
			})
		})
	}
}

func TestAbandonedClaimLosesItsOwnPod(t *testing.T) {
	withCluster(t, 2, func(_ *testing.T, c *cluster, r *replica) {
		c.resize(r.follow(spec("fn", slow)), 1)
		c.advance(loadingInterval)
		c.expect("while it loads", tally{"fn slow loading": 1, "warm": 1})
		c.resize(r.follow(spec("fn", "b")), 1)
		c.expect("after new code", tally{"fn b serving": 1})
		c.advance(loadTime)
	})
}

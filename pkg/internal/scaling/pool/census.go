package pool

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/kube/podstatus"
)

// member is a pod that serves a function or is on its way to.
type member struct {
	version string
	serving bool

	// pod is nil while the claim waits for one, and claim is nil once the cache shows how it ended.
	pod   *corev1.Pod
	claim *pendingClaim
}

// census is a Set at one moment. Its members that serve come first, from the oldest.
type census struct {
	plan.Plan
	members []member
}

// census lays what this replica has just done over the cache, which is always a little behind.
func (s *Set) census() *census {
	c := &census{}
	claimed := sets.New[types.UID]()
	for pending := range s.claims {
		if pending.loaded {
			if pod := s.pool.current(pending.pod); pod == nil || !podstatus.IsReady(pod) || labels.Role(pod) == labels.RoleServing {
				delete(s.claims, pending)
				continue
			}
		}
		if pending.pod != nil {
			claimed.Insert(pending.pod.UID)
		}
		c.members = append(c.members, member{version: pending.version.Digest, serving: pending.loaded, pod: pending.pod, claim: pending})
	}
	for _, pod := range s.pool.owned.Of(s.spec.Function) {
		if podstatus.IsReady(pod) && labels.Role(pod) != labels.RoleFailed && !claimed.Has(pod.UID) && s.retired[pod.UID] == nil {
			c.members = append(c.members, member{version: pod.Labels[stoke.VersionLabelKey], serving: podstatus.IsServing(pod), pod: pod})
		} else if failure := podstatus.FailureOf(pod); failure != nil && failure.Reason == v1.ReasonCrashed && failure.Time.After(s.lastCrash) {
			s.lastCrash = failure.Time.Time
			s.backoff.Next(crashes, s.pool.Clock.Now())
		}
	}
	slices.SortFunc(c.members, func(a, b member) int {
		if a.progress() != b.progress() {
			return b.progress() - a.progress()
		}
		if a.pod == nil {
			return a.claim.rank - b.claim.rank
		}
		return index.ByAge(a.pod, b.pod)
	})

	facts := s.spec.Facts
	facts.LatestLoaded, facts.LatestFailed = countServing(c.of(facts.Latest)) > 0, s.backoff.Get(digestOf(facts.Latest)) > 0
	c.Plan = plan.Make(facts)
	return c
}

func (m *member) progress() int {
	switch {
	case m.serving:
		return 2
	case m.pod != nil:
		return 1
	case m.claim.unhurried:
		return 0
	default:
		return -1
	}
}

func (c *census) of(v *executor.Runnable) []member {
	return c.filter(func(m member) bool { return m.version == digestOf(v) })
}

// others returns the members of versions that are no longer wanted.
func (c *census) others() []member {
	return c.filter(func(m member) bool { return m.version != digestOf(c.Serve) && m.version != digestOf(c.Prove) })
}

func (c *census) filter(keep func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m member) bool { return !keep(m) })
}

func countServing(members []member) (n int) {
	for _, m := range members {
		if m.serving {
			n++
		}
	}
	return n
}

func digestOf(v *executor.Runnable) string {
	if v == nil {
		return ""
	}
	return v.Digest
}

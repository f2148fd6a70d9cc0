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

// instance is a pod that serves a function, or a pod or claim that is on its way to serving it.
type instance struct {
	version string
	serving bool

	// pod is nil while the claim is waiting for a pod. claim is nil once the cache shows the claim's outcome.
	pod   *corev1.Pod
	claim *pendingClaim
}

// inventory is the state of a Set at one moment: its plan and its instances. The instances that serve
// come first, oldest first.
type inventory struct {
	plan.Plan
	instances []instance
}

// inventory combines the pods in the cache with this replica's own claims and retirements, because the cache is always a
// little behind. Along the way it forgets the claims that the cache has caught up with, and counts new crashes towards their
// back-off. The caller must hold s.mu.
func (s *Set) inventory() *inventory {
	inv := &inventory{}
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
		inv.instances = append(inv.instances, instance{version: pending.version.Digest, serving: pending.loaded, pod: pending.pod, claim: pending})
	}
	for _, pod := range s.pods() {
		if podstatus.IsReady(pod) && labels.Role(pod) != labels.RoleFailed && !claimed.Has(pod.UID) && s.retired[pod.UID] == nil {
			inv.instances = append(inv.instances, instance{version: pod.Labels[stoke.VersionLabelKey], serving: podstatus.IsServing(pod), pod: pod})
		} else if failure := podstatus.FailureOf(pod); failure != nil && failure.Reason == v1.ReasonCrashed && failure.Time.After(s.lastCrash) {
			s.lastCrash = failure.Time.Time
			s.backoff.Next(crashBackoffKey, s.pool.Clock.Now())
		}
	}
	slices.SortFunc(inv.instances, func(a, b instance) int {
		if a.progress() != b.progress() {
			return b.progress() - a.progress()
		}
		if a.pod == nil {
			return a.claim.rank - b.claim.rank
		}
		return index.ByAge(a.pod, b.pod)
	})

	facts := s.spec.Facts
	facts.LatestLoaded, facts.LatestFailed = countServing(inv.of(facts.Latest)) > 0, s.backoff.Get(digestOf(facts.Latest)) > 0
	inv.Plan = plan.Make(facts)
	return inv
}

// progress is the key by which instances are sorted, highest first. Among claims that have no pod yet, background claims
// come first, because start gives the low positions to the pods that only replace old ones.
func (inst *instance) progress() int {
	switch {
	case inst.serving:
		return 2
	case inst.pod != nil:
		return 1
	case inst.claim.background:
		return 0
	default:
		return -1
	}
}

func (inv *inventory) of(v *executor.Runnable) []instance {
	return inv.filter(func(inst instance) bool { return inst.version == digestOf(v) })
}

// others returns the instances of old versions, which the plan neither serves nor proves.
func (inv *inventory) others() []instance {
	return inv.filter(func(inst instance) bool {
		return inst.version != digestOf(inv.Serve) && inst.version != digestOf(inv.Prove)
	})
}

func (inv *inventory) filter(keep func(instance) bool) []instance {
	return slices.DeleteFunc(slices.Clone(inv.instances), func(inst instance) bool { return !keep(inst) })
}

func countServing(instances []instance) (n int) {
	for _, inst := range instances {
		if inst.serving {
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

package plan

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/version"
)

var now = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func pooled(revision string) *executor.Runnable {
	return &executor.Runnable{
		Version:     &version.Version{Revision: revision, Digest: revision + "-version", Template: "template"},
		Environment: &v1.Environment{Status: v1.EnvironmentStatus{PoolSize: 1, WarmPods: 1}},
	}
}

func deployed(revision string) *executor.Runnable {
	r := pooled(revision)
	r.Pod = &corev1.PodTemplateSpec{}
	return r
}

func withEmptyPool(r *executor.Runnable) *executor.Runnable {
	r.Environment.Status.WarmPods = 0
	return r
}

// summary is a Plan with revisions in place of versions.
type summary struct {
	Serve, Prove, Deploy string
	ProofPods            int32
	ValidFor             time.Duration
	Phase                Phase
	Serving, Obstacle    string
}

func summarize(f Facts) summary {
	p := Make(f)
	name := func(r *executor.Runnable) string {
		if r == nil {
			return ""
		}
		return r.Revision
	}
	return summary{name(p.Serve), name(p.Prove), name(p.Deploy), p.ProofPods, p.ValidFor, f.Phase(), f.ServingRevision(), f.Obstacle()}
}

type edit = func(*Facts)

func facts(latest, fallback *executor.Runnable, edits ...edit) Facts {
	f := Facts{Latest: latest, Fallback: fallback, Status: &v1.FunctionStatus{}, Limits: &v1.Limits{InitialPods: 1}, Now: now}
	if fallback != nil {
		f.Status.ProvenRevision = fallback.Revision
	}
	for _, edit := range edits {
		edit(&f)
	}
	return f
}

func proven(revision string) edit { return func(f *Facts) { f.Status.ProvenRevision = revision } }
func initialPods(n int32) edit    { return func(f *Facts) { f.Limits.InitialPods = n } }
func oldPods(f *Facts)            { f.OldPodsRevision = "old" }
func seenToLoad(f *Facts)         { f.LatestLoaded = true }
func seenToFail(f *Facts)         { f.LatestFailed = true }
func missingSecret(f *Facts)      { f.Status.MarkVersionFailed(v1.ReasonSecretMissing, "") }

func failed(revision, reason string, ago time.Duration) edit {
	return func(f *Facts) {
		f.Status.LastFailure = &v1.Failure{Reason: reason, Version: revision + "-version", Time: metav1.NewTime(now.Add(-ago)), Unresolved: true}
		f.Status.MarkVersionFailed(reason, "")
	}
}

func TestMake(t *testing.T) {
	crashed := failed("new", v1.ReasonCrashed, 0)
	for _, test := range []struct {
		name  string
		facts Facts
		want  summary
	}{{
		"first code takes calls while it is proved, since nothing else could",
		facts(pooled("new"), nil, initialPods(3)),
		summary{Serve: "new", Prove: "new", Deploy: "new", ProofPods: 3, Phase: Loading},
	}, {
		"proven code needs no pod, even with a new Secret",
		facts(pooled("new"), nil, proven("new")),
		summary{Serve: "new", Deploy: "new", Phase: Ready, Serving: "new"},
	}, {
		"it cannot serve from an empty pool",
		facts(withEmptyPool(pooled("new")), nil, proven("new")),
		summary{Serve: "new", Deploy: "new", Phase: Ready},
	}, {
		"new code is proved beside the old",
		facts(pooled("new"), pooled("old")),
		summary{Serve: "old", Prove: "new", Deploy: "old", ProofPods: 1, Phase: Loading, Serving: "old"},
	}, {
		"with initialPods: 0 it takes calls at once",
		facts(pooled("new"), pooled("old"), initialPods(0)),
		summary{Serve: "new", Deploy: "new", Phase: Ready, Serving: "new"},
	}, {
		"but not once the pool has seen it fail",
		facts(pooled("new"), pooled("old"), initialPods(0), seenToFail),
		summary{Serve: "old", Deploy: "old", Phase: Ready, Serving: "new"},
	}, {
		"and a recorded failure calls for a proof after all",
		facts(pooled("new"), pooled("old"), initialPods(0), crashed),
		summary{Serve: "old", Prove: "new", Deploy: "old", ProofPods: 1, Phase: Failed, Serving: "old"},
	}, {
		"a pod that has loaded takes calls, and stays until the status records it",
		facts(pooled("new"), pooled("old"), seenToLoad, oldPods),
		summary{Serve: "new", Prove: "new", Deploy: "new", ProofPods: 1, Phase: RollingOut, Serving: "new"},
	}, {
		"the failure of another version does not count",
		facts(pooled("new"), nil, proven("new"), failed("other", v1.ReasonCrashed, 0)),
		summary{Serve: "new", Deploy: "new", Phase: Ready, Serving: "new"},
	}, {
		"a Deployment proves new code in its template",
		facts(deployed("new"), deployed("old"), oldPods),
		summary{Serve: "old", Prove: "new", Deploy: "new", ProofPods: 1, Phase: RollingOut, Serving: "old"},
	}, {
		"it goes back after a failure",
		facts(deployed("new"), deployed("old"), failed("new", v1.ReasonCrashed, time.Second)),
		summary{Serve: "old", Prove: "new", Deploy: "old", ProofPods: 1, ValidFor: RetryInterval - time.Second, Phase: Failed, Serving: "old"},
	}, {
		"it tries again later",
		facts(deployed("new"), deployed("old"), failed("new", v1.ReasonCrashed, RetryInterval)),
		summary{Serve: "old", Prove: "new", Deploy: "new", ProofPods: 1, Phase: Failed, Serving: "old"},
	}, {
		"it never tries code again that hangs",
		facts(deployed("new"), deployed("old"), failed("new", v1.ReasonStartTimeout, time.Hour)),
		summary{Serve: "old", Prove: "new", Deploy: "old", ProofPods: 1, Phase: Failed, Serving: "old"},
	}, {
		"it stays while the pool proves its successor",
		facts(pooled("new"), deployed("old")),
		summary{Serve: "old", Prove: "new", Deploy: "old", ProofPods: 1, Phase: Loading, Serving: "old"},
	}, {
		"the pool does not see that Deployment",
		facts(pooled("new"), deployed("old")).ForPool(),
		summary{Serve: "new", Prove: "new", Deploy: "new", ProofPods: 1, Phase: Loading},
	}, {
		"the fallback serves while the latest cannot be resolved",
		facts(nil, pooled("old"), missingSecret),
		summary{Serve: "old", Deploy: "old", Phase: Unresolved, Serving: "old"},
	}, {
		"a fallback that fails does not count as serving",
		facts(nil, pooled("old"), failed("old", v1.ReasonCrashed, 0)),
		summary{Serve: "old", Deploy: "old", Phase: Unresolved},
	}, {
		"with no version at all, calls are refused",
		facts(nil, nil, proven("old"), missingSecret),
		summary{Phase: Unresolved, Obstacle: v1.ReasonSecretMissing},
	}, {
		"so they are for first code that fails",
		facts(deployed("new"), nil, crashed),
		summary{Serve: "new", Prove: "new", Deploy: "new", ProofPods: 1, Phase: Failed, Obstacle: v1.ReasonCrashed},
	}, {
		"but they wait for code that has worked before",
		facts(deployed("new"), nil, proven("new"), crashed),
		summary{Serve: "new", Prove: "new", Deploy: "new", ProofPods: 1, Phase: Failed},
	}} {
		t.Run(test.name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, summarize(test.facts)); diff != "" {
				t.Error("Make() (-want, +got):", diff)
			}
		})
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomFacts(random *rand.Rand) Facts {
	anyVersion := func(revision string) *executor.Runnable {
		return oneOf(random, nil, pooled(revision), deployed(revision), withEmptyPool(pooled(revision)))
	}
	f := facts(anyVersion("new"), anyVersion("old"), initialPods(random.Int32N(3)))
	if f.Fallback == nil {
		f.Status.ProvenRevision = oneOf(random, "", "old", "new")
	}
	failure := failed(oneOf(random, "new", "old"), oneOf(random, v1.ReasonCrashed, v1.ReasonStartTimeout), time.Duration(random.Int64N(int64(2*RetryInterval))))
	for _, edit := range []edit{oldPods, seenToLoad, seenToFail, failure} {
		if random.IntN(3) == 0 {
			edit(&f)
		}
	}
	return f
}

func TestProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		f := randomFacts(random)
		before := f.Status.DeepCopy()
		p := Make(f)
		hasFailed := f.Latest != nil && f.Status.LastFailure != nil && f.Status.LastFailure.Version == f.Latest.Digest
		isUnproven := f.Latest != nil && f.Limits.InitialPods > 0 && f.Status.ProvenRevision != f.Latest.Revision
		at := func(later time.Duration) Plan {
			f := f
			f.Now = f.Now.Add(later)
			return Make(f)
		}

		for property, holds := range map[string]bool{
			"the status is not changed":                  cmp.Equal(before, f.Status),
			"something serves whenever a version exists": (p.Serve == nil) == (f.Latest == nil && f.Fallback == nil),
			"no call goes to unproven or failed code while there is a fallback": f.Fallback == nil || f.LatestLoaded ||
				!hasFailed && !isUnproven || p.Serve == f.Fallback,
			"code that has loaded takes the calls":              f.Latest == nil || !f.LatestLoaded || p.Serve == f.Latest,
			"exactly unproven or failed code is proved":         (p.Prove != nil) == (hasFailed || isUnproven) && (p.Prove == nil || p.Prove == f.Latest),
			"a proof has pods, and nothing else does":           (p.Prove != nil) == (p.ProofPods > 0),
			"the Deployment serves or proves":                   p.Deploy == p.Serve || p.Deploy != nil && p.Deploy == p.Prove && !p.Deploy.IsPooled(),
			"a ready function has nothing to prove":             f.Phase() != Ready || p.Prove == nil,
			"calls are not refused while there is a fallback":   f.Obstacle() == "" || f.Fallback == nil,
			"the plan holds for as long as it says":             p.ValidFor != 0 || at(time.Hour) == p,
			"and changes just when it says":                     p.ValidFor == 0 || at(p.ValidFor-1).Deploy == p.Deploy && at(p.ValidFor).Deploy != p.Deploy,
			"the pool serves what the function does, if it can": p.Serve == nil || !p.Serve.IsPooled() || Make(f.ForPool()).Serve == p.Serve,
		} {
			if !holds {
				t.Fatalf("It is not true that %s.\nFacts: %+v\nStatus: %+v\nPlan: %+v", property, f, f.Status, summarize(f))
			}
		}
	}
}

package rollout

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/apis"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/judge"
)

func hold(percent int32) *v1.Rollout { return &v1.Rollout{Percent: &percent} }
func steps(step int32) *v1.Rollout   { return &v1.Rollout{Step: &step} }

// story is a Function that has released the revision "a", and the passes over it.
type story struct {
	fn  *v1.Function
	now time.Time
}

func newStory() *story {
	return &story{fn: &v1.Function{Status: v1.FunctionStatus{LatestRevision: "a", ServingRevision: "a", ProvenRevision: "a"}}, now: time.Unix(0, 0)}
}

// deploy is the pass that first sees an edit. No pod has changed yet.
func (s *story) deploy(revision string, spec *v1.Rollout) {
	s.fn.Spec.Rollout, s.fn.Status.LatestRevision = spec, revision
	Begin(s.fn, true, s.now)
}

// pass lets a minute go by, in which both tracks have become ready unless the edits say otherwise.
func (s *story) pass(edits ...func(*Facts)) {
	s.now = s.now.Add(time.Minute)
	Begin(s.fn, false, s.now)
	ready := Track{IsReady: true, CanAnswer: true}
	facts := Facts{Main: ready, Candidate: ready, CandidateReady: &apis.Condition{Status: corev1.ConditionTrue}, StartTimeout: 2 * time.Minute, Now: s.now}
	calls(100, 0)(&facts)
	for _, edit := range edits {
		edit(&facts)
	}
	if status := &s.fn.Status; facts.Main.IsReady {
		status.ServingRevision = track.Main(s.fn).Revision()
		status.ProvenRevision = status.ServingRevision
	}
	if record := s.fn.Status.Rollout; record != nil {
		record.Candidate.Loaded = record.Candidate.Loaded || facts.Candidate.IsReady
		Advance(s.fn, facts)
	}
}

func (s *story) String() string {
	state := "main " + track.Main(s.fn).Revision()
	if record := s.fn.Status.Rollout; record != nil {
		state += fmt.Sprintf(", %s %s at %d", record.To, record.Phase, record.Percent)
	}
	return state
}

func calls(succeeded, failed int64) func(*Facts) {
	var o demand.Outcomes
	o.Succeeded.Add(time.Millisecond, succeeded)
	o.Failed.Add(time.Millisecond, failed)
	return func(f *Facts) {
		f.Step = judge.Evidence{Figures: judge.Measure(o, 0), Age: time.Minute, Complete: true}
	}
}

func candidateIs(t Track) func(*Facts) {
	return func(f *Facts) { f.Candidate, f.CandidateReady = t, &apis.Condition{Status: corev1.ConditionUnknown} }
}

var (
	refreshing  = candidateIs(Track{CanAnswer: true})
	unresolved  = candidateIs(Track{})
	broken      = candidateIs(Track{LoadFailure: "boom"})
	mainIsBusy  = func(f *Facts) { f.Main.IsReady = false }
	mainIsDown  = func(f *Facts) { f.Main = Track{} }
	callsRemain = func(f *Facts) { f.CandidateRequests = 1 }
	newLeader   = func(f *Facts) { f.Step = judge.Evidence{Age: time.Hour} }
)

func TestStories(t *testing.T) {
	type event struct {
		act  func(*story)
		want string
	}
	deploy := func(revision string, spec *v1.Rollout) func(*story) {
		return func(s *story) { s.deploy(revision, spec) }
	}
	pass := func(edits ...func(*Facts)) func(*story) { return func(s *story) { s.pass(edits...) } }
	retry := func(s *story) {
		s.fn.Annotations = map[string]string{stoke.RetriedAtAnnotationKey: s.now.String()}
		s.pass()
	}
	for name, events := range map[string][]event{
		"held, raised and promoted": {
			{deploy("b", hold(0)), "main a, b Pending at 0"},
			{pass(unresolved), "main a, b Pending at 0"},
			{pass(), "main a, b Holding at 0"},
			{deploy("b", hold(50)), "main a, b Holding at 0"},
			{pass(), "main a, b Holding at 50"},
			{pass(calls(0, 100)), "main a, b Holding at 50"},
			{deploy("b", hold(100)), "main b, b Promoting at 50"},
			{pass(mainIsBusy), "main b, b Promoting at 50"},
			{pass(), "main b, b Ending at 0"},
			{pass(callsRemain), "main b, b Ending at 0"},
			{pass(), "main b"},
		},
		"steps that pass": {
			{deploy("b", steps(60)), "main a, b Pending at 0"},
			{pass(), "main a, b Progressing at 60"},
			{pass(calls(19, 0)), "main a, b Progressing at 60"},
			{pass(newLeader), "main a, b Progressing at 60"},
			{pass(refreshing), "main a, b Progressing at 60"},
			{pass(), "main a, b Progressing at 100"},
			{pass(), "main b, b Promoting at 100"},
			{pass(), "main b, b Ending at 0"},
			{pass(callsRemain), "main b, b Ending at 0"},
			{pass(callsRemain), "main b, b Ending at 0"},
			{pass(callsRemain), "main b"},
			{deploy("b", steps(10)), "main b"},
		},
		"a failed step stays failed until someone acts": {
			{deploy("b", steps(20)), "main a, b Pending at 0"},
			{pass(), "main a, b Progressing at 20"},
			{pass(calls(90, 10)), "main a, b Failed at 0"},
			{pass(), "main a, b Failed at 0"},
			{deploy("b", steps(20)), "main a, b Failed at 0"},
			{retry, "main a, b Progressing at 20"},
			{pass(broken), "main a, b Failed at 0"},
			{deploy("b", hold(5)), "main a, b Failed at 0"},
			{pass(), "main a, b Holding at 5"},
		},
		"a further deploy replaces the candidate": {
			{deploy("b", hold(10)), "main a, b Pending at 0"},
			{pass(), "main a, b Holding at 10"},
			{deploy("c", hold(10)), "main a, c Pending at 0"},
			{pass(refreshing), "main a, c Pending at 0"},
			{pass(), "main a, c Holding at 10"},
			{deploy("c", nil), "main c, c Promoting at 10"},
			{deploy("c", hold(10)), "main c, c Promoting at 10"},
			{deploy("d", hold(10)), "main c, d Pending at 0"},
			{deploy("e", nil), "main e, d Ending at 0"},
		},
		"a promoted candidate that never loaded is not what the next one falls back to": {
			{deploy("b", hold(10)), "main a, b Pending at 0"},
			{deploy("b", nil), "main b, b Promoting at 0"},
			{deploy("c", hold(10)), "main a, c Pending at 0"},
		},
		"called off": {
			{deploy("b", hold(10)), "main a, b Pending at 0"},
			{pass(), "main a, b Holding at 10"},
			{deploy("a", hold(10)), "main a, b Ending at 0"},
			{deploy("b", hold(10)), "main a, b Pending at 0"},
		},
		"a candidate that cannot answer loses its share until it can": {
			{deploy("b", hold(10)), "main a, b Pending at 0"},
			{pass(), "main a, b Holding at 10"},
			{pass(broken), "main a, b Pending at 0"},
			{pass(), "main a, b Holding at 10"},
			{deploy("b", steps(5)), "main a, b Holding at 10"},
			{pass(), "main a, b Progressing at 10"},
			{pass(unresolved, mainIsDown), "main a, b Progressing at 10"},
			{pass(unresolved), "main a, b Pending at 0"},
		},
		"a first revision is not held back": {
			{func(s *story) { s.fn.Status = v1.FunctionStatus{}; s.deploy("a", hold(10)) }, "main a"},
		},
		"a fallback is what was released": {
			{deploy("b", nil), "main b"},
			{func(s *story) { s.fn.Spec.Rollout = hold(10); s.pass(mainIsBusy) }, "main b"},
			{deploy("c", hold(10)), "main a, c Pending at 0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			for i, e := range events {
				e.act(s)
				testutil.Check(t, fmt.Sprint("After event ", i), e.want, s.String())
			}
		})
	}
}

func TestNothingIsReleasedWithoutAPromotionOrAFullStep(t *testing.T) {
	random, phases := rand.New(rand.NewPCG(1, 2)), map[v1.RolloutPhase]int{}
	specs := []*v1.Rollout{nil, hold(0), hold(30), hold(100), steps(40), steps(40), steps(100)}
	troubles := []func(*Facts){refreshing, unresolved, broken, mainIsBusy, mainIsDown, callsRemain, newLeader, calls(0, 50)}
	for range 300 {
		s, released := newStory(), map[string]bool{"a": true}
		for range 60 {
			before := s.fn.Status.Rollout.DeepCopy()
			switch revision := string(rune('a' + random.IntN(6))); random.IntN(8) {
			case 0:
				s.deploy(revision, specs[random.IntN(len(specs))])
			case 1:
				s.deploy(s.fn.Status.LatestRevision, specs[random.IntN(len(specs))])
			case 2, 3:
				s.pass(troubles[random.IntN(len(troubles))])
			default:
				s.pass()
			}
			if !s.fn.Spec.Rollout.IsGradual() || before != nil && before.Phase == v1.RolloutProgressing && before.Percent == 100 && before.To == s.fn.Status.LatestRevision {
				released[s.fn.Status.LatestRevision] = true
			}
			if !released[track.Main(s.fn).Revision()] {
				t.Fatalf("%v follows %+v", s, before)
			}
			if record := s.fn.Status.Rollout; record != nil {
				phases[record.Phase]++
				mayHaveShare := record.Phase == v1.RolloutHolding || record.Phase == v1.RolloutProgressing || record.Phase == v1.RolloutPromoting
				if record.Percent > 100 || record.Percent > 0 && (!mayHaveShare || record.To != s.fn.Status.LatestRevision) {
					t.Fatalf("%v has a share that it must not have", s)
				}
			}
		}
	}
	if len(phases) != 6 {
		t.Errorf("The stories reached only the phases %v", phases)
	}
}

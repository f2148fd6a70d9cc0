package judge

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
)

type calls = demand.Histogram

func defaultRules() Rules { return Rules{StepCriteria: v1.StepCriteria{}.WithDefaults()} }

func TestMeasure(t *testing.T) {
	quick := calls{10: 99, 40: 1}
	for name, test := range map[string]struct {
		outcomes   demand.Outcomes
		maxLatency time.Duration
		want       Figures
	}{
		"nothing": {},
		"errors are requests": {
			outcomes: demand.Outcomes{Succeeded: quick, Failed: calls{60000: 2}},
			want:     Figures{requests: 102, errors: 2, timed: 102, p99: time.Minute},
		},
		"calls in flight are suspect only once they are the slowest": {
			outcomes: demand.Outcomes{Succeeded: quick, Waiting: calls{40: 7, 41: 2}},
			want:     Figures{requests: 100, unanswered: 2, timed: 100, p99: 10 * time.Millisecond},
		},
		"impatient clients say nothing": {
			outcomes: demand.Outcomes{Succeeded: quick, Abandoned: calls{1000: 50, 1100: 3}, Queued: calls{1000: 50, 5000: 1}},
			want:     Figures{requests: 100, unanswered: 4, abandoned: 3, timed: 100, p99: 10 * time.Millisecond},
		},
		"nor do those of a long poll": {
			outcomes: demand.Outcomes{Succeeded: calls{30000: 1}, Abandoned: calls{20000: 5}},
			want:     Figures{requests: 1, timed: 1, p99: 30 * time.Second},
		},
		"a call is slow before it ends, but not for waiting for a pod": {
			outcomes:   demand.Outcomes{Succeeded: quick, Waiting: calls{30: 5, 31: 1}, Abandoned: calls{500: 2}, Queued: calls{900: 9}},
			maxLatency: 30 * time.Millisecond,
			want:       Figures{requests: 100, timed: 103, slow: 4, p99: 500 * time.Millisecond},
		},
	} {
		if diff := cmp.Diff(test.want, Measure(test.outcomes, test.maxLatency), cmp.AllowUnexported(Figures{})); diff != "" {
			t.Errorf("%s (-want, +got):\n%s", name, diff)
		}
	}
}

func TestJudge(t *testing.T) {
	rules := defaultRules()
	rules.ProgressDeadline = "10m"
	at := func(age time.Duration, f Figures) Evidence {
		return Evidence{Figures: f, Age: age, Complete: true, TargetsReady: true}
	}
	const early, due, late = time.Minute - 1, time.Minute, 10 * time.Minute
	for name, test := range map[string]struct {
		Evidence Evidence
		Decision Decision
		Reason   string
	}{
		"at the limits":               {at(due, Figures{requests: 20, errors: 1, timed: 100, slow: 1}), Pass, ""},
		"too early":                   {at(early, Figures{requests: 1000}), Hold, v1.ReasonProgressing},
		"too few":                     {at(due, Figures{requests: 19}), Hold, v1.ReasonAwaitingRequests},
		"too few, though all bad":     {at(due, Figures{requests: 19, errors: 19, timed: 19, slow: 19}), Hold, v1.ReasonAwaitingRequests},
		"just over, early":            {at(early, Figures{requests: 20, errors: 4}), Hold, v1.ReasonProgressing},
		"just over, at the end":       {at(due, Figures{requests: 100, errors: 6}), Fail, v1.ReasonTooManyErrors},
		"far over, early":             {at(0, Figures{requests: 20, errors: 5}), Fail, v1.ReasonTooManyErrors},
		"slow":                        {at(due, Figures{requests: 99, timed: 99, slow: 1}), Fail, v1.ReasonTooSlow},
		"all hang past maxLatency":    {at(0, Figures{unanswered: 20, timed: 20, slow: 20}), Fail, v1.ReasonTooSlow},
		"some hang":                   {at(due, Figures{requests: 94, unanswered: 6}), Hold, v1.ReasonAwaitingReplies},
		"clients give up, early":      {at(early, Figures{unanswered: 20, abandoned: 20}), Hold, v1.ReasonProgressing},
		"clients give up, at the end": {at(due, Figures{unanswered: 20, abandoned: 20}), Fail, v1.ReasonTooManyErrors},
		"too few give up to matter":   {at(due, Figures{requests: 95, unanswered: 5, abandoned: 5}), Pass, ""},
		"too few hang to matter":      {at(due, Figures{requests: 95, unanswered: 5}), Pass, ""},
		"some hang for too long":      {at(late, Figures{requests: 94, unanswered: 6}), Fail, v1.ReasonProgressDeadlineExceeded},
		"good, though judged late":    {at(late, Figures{requests: 20}), Pass, ""},
		"a new leader, past deadline": {Evidence{Age: late, TargetsReady: true}, Hold, v1.ReasonAwaitingGateways},
		"a target is not ready":       {Evidence{Figures: Figures{requests: 20}, Age: due, Complete: true}, Hold, v1.ReasonAwaitingTargets},
		"the target is down":          {Evidence{Outage: "it crashes"}, Fail, v1.ReasonTargetDown},
	} {
		if got := Decide(rules, test.Evidence); got.Decision != test.Decision || got.Reason != test.Reason {
			t.Errorf("%s: Decide() = %+v, want %s %s", name, got, test.Decision, test.Reason)
		}
	}
}

func TestVerdictProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(most int64) (h calls) {
		for range random.IntN(3) {
			h.Add(time.Millisecond<<random.IntN(12), 1+random.Int64N(most))
		}
		return h
	}
	seen := map[Decision]int{}
	for range 20_000 {
		rules := Rules{StepCriteria: v1.StepCriteria{
			Interval: "1m", MinRequests: new(1 + random.Int32N(50)), MaxErrorPercent: new(random.Int32N(20)),
			MaxLatency: []v1.Duration{"", "250ms"}[random.IntN(2)],
		}}
		o := demand.Outcomes{Succeeded: some(300), Failed: some(10), Waiting: some(5), Abandoned: some(5), Queued: some(5)}
		limit := rules.MaxLatency.Or(0)
		e := Evidence{Figures: Measure(o, limit), Age: time.Duration(random.Int64N(int64(3 * time.Minute))), Complete: random.IntN(5) > 0, TargetsReady: true}
		got := Decide(rules, e).Decision
		seen[got]++

		percent := func(n, of int64) float64 { return float64(100*n) / float64(of) }
		tooBad := percent(e.errors+e.abandoned, e.requests+e.abandoned) > float64(*rules.MaxErrorPercent) || limit > 0 && e.p99 > limit
		if got == Pass && (tooBad || !e.Complete || e.Age < time.Minute || e.requests < int64(*rules.MinRequests)) {
			t.Fatalf("%+v passed without the evidence", e)
		}
		if got == Fail && (!tooBad || max(e.timed, e.requests+e.abandoned) < int64(*rules.MinRequests)) {
			t.Fatalf("%+v failed without breaking a limit", e)
		}

		// Had the same calls all ended in errors, the step could not have done better.
		worse := e
		worse.Figures = Measure(demand.Outcomes{Succeeded: o.Succeeded, Failed: o.Failed.Plus(o.Waiting)}, limit)
		if got == Pass && limit == 0 && o.Waiting.Count() == e.unanswered && o.Abandoned == nil && o.Queued == nil && Decide(rules, worse).Decision != Pass {
			t.Fatalf("%+v passed only because its bad calls had not ended", e)
		}
	}
	if min(seen[Pass], seen[Hold], seen[Fail]) < 1000 {
		t.Errorf("The cases were lopsided: %v", seen)
	}
}

func TestBadLuckSeldomEndsAStepEarly(t *testing.T) {
	const steps, requests, errorRate = 500, 1000, 0.02
	rules, random, failures := defaultRules(), rand.New(rand.NewPCG(1, 2)), 0
	for range steps {
		for e := (Evidence{}); e.requests < requests; {
			if e.requests++; random.Float64() < errorRate {
				e.errors++
				if Decide(rules, e).Decision == Fail {
					failures++
					break
				}
			}
		}
	}
	if failures > steps/200 {
		t.Errorf("%d of %d steps of a target with 2%% errors failed early against a limit of 5%%", failures, steps)
	}
}

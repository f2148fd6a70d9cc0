package runs

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

const (
	everySecond = "* * * * * *"
	month       = 30 * 86400
	timeout     = 20 * time.Second
)

var epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }

// leader drives a Ledger as the reconciler does, except that status writes take effect at once. Its methods take times as
// seconds from the epoch.
type leader struct {
	*testing.T
	*Ledger
	trigger *v1.TimeTrigger
	spare   int
	writes  int

	// manual holds the time of each manual run that has been called, by any leader.
	manual []int
}

func newLeader(t *testing.T, spec v1.TimeTriggerSpec) *leader {
	l := &leader{T: t, spare: 2000, trigger: &v1.TimeTrigger{
		ObjectMeta: metav1.ObjectMeta{Name: "tick", Generation: 1, CreationTimestamp: metav1.NewTime(epoch)},
		Spec:       spec,
	}}
	l.trigger.SetDefaults(t.Context())
	l.crash(0)
	l.pass(0)
	return l
}

// crash forgets all that was not stored.
func (l *leader) crash(second int) { l.Ledger = Resume(l.trigger.Status.DeepCopy(), at(second)) }

// pass returns the scheduled runs that it starts.
func (l *leader) pass(second int) (started []int) {
	now := at(second).Add(time.Millisecond)
	l.ApplySpec(l.trigger, now)
	l.SetConditions(duckv1.Status{ObservedGeneration: l.trigger.Generation})
	l.EndInterrupted(now, timeout)
	l.ActivateDue(now, l.spare)
	l.AnswerRequest(l.trigger, now, l.spare)
	for _, run := range l.StartCalls(&l.trigger.Status, now, timeout) {
		if due := int(run.ScheduledTime.Sub(epoch).Seconds()); run.Manual {
			l.manual = append(l.manual, due)
		} else {
			started = append(started, due)
		}
	}
	if l.NeedsStoring(&l.trigger.Status, now) {
		l.trigger.Status, l.writes = *l.Status(), l.writes+1
		return append(started, l.pass(second)...)
	}
	return started
}

func (l *leader) expect(second int, want ...int) {
	l.Helper()
	if diff := cmp.Diff(want, l.pass(second), cmpopts.EquateEmpty()); diff != "" {
		l.Fatalf("Runs started at second %d (-want, +got):\n%s", second, diff)
	}
}

func (l *leader) end(second int, runs ...int) {
	for _, run := range runs {
		l.End(v1.EndedRun{ScheduledTime: metav1.NewTime(at(run)), Result: v1.RunSucceeded}, at(second).Add(time.Millisecond))
	}
}

func (l *leader) expectSkipped(reason v1.SkipReason, count, first, last int) {
	l.Helper()
	want := &v1.SkippedSpan{Reason: reason, Count: int64(count), FirstTime: metav1.NewTime(at(first)), LastTime: metav1.NewTime(at(last))}
	if diff := cmp.Diff(want, l.trigger.Status.LastSkipped); diff != "" {
		l.Errorf("Skipped runs (-want, +got):\n%s", diff)
	}
}

func span(first, last int) (seconds []int) {
	for second := first; second <= last; second++ {
		seconds = append(seconds, second)
	}
	return seconds
}

func TestMissedRuns(t *testing.T) {
	for _, test := range []struct {
		name    string
		spec    v1.TimeTriggerSpec
		outage  int
		want    []int
		skipped int64
	}{
		{"a short delay misses nothing", v1.TimeTriggerSpec{Schedule: everySecond, MissedRuns: v1.MissedRunsSkip}, 9, span(1, 9), 0},
		{"Latest", v1.TimeTriggerSpec{Schedule: everySecond}, 30, []int{30}, 29},
		{"Latest, long after its time", v1.TimeTriggerSpec{Schedule: "@hourly"}, 9000, []int{7200}, 1},
		{"Latest, after a month", v1.TimeTriggerSpec{Schedule: everySecond, TimeZone: "Europe/Berlin"}, month, []int{month}, month - 1},
		{"All", v1.TimeTriggerSpec{Schedule: everySecond, MissedRuns: v1.MissedRunsAll}, 30, span(1, 30), 0},
		{"All, after a month", v1.TimeTriggerSpec{Schedule: "@every 1s", MissedRuns: v1.MissedRunsAll}, month, span(month-999, month-900), month - 1000},
		{"Skip", v1.TimeTriggerSpec{Schedule: "@hourly", MissedRuns: v1.MissedRunsSkip}, 9000, nil, 2},
		{"Skip, with a run on time", v1.TimeTriggerSpec{Schedule: everySecond, MissedRuns: v1.MissedRunsSkip}, 30, []int{30}, 29},
		{"Latest, past a deadline", v1.TimeTriggerSpec{Schedule: "@hourly", StartingDeadline: "29m"}, 9000, nil, 2},
		{"All, within a deadline", v1.TimeTriggerSpec{Schedule: everySecond, MissedRuns: v1.MissedRunsAll, StartingDeadline: "5s"}, 30, span(26, 30), 25},
	} {
		t.Run(test.name, func(t *testing.T) {
			l := newLeader(t, test.spec)
			l.crash(test.outage)
			l.expect(test.outage, test.want...)
			if got := l.trigger.Status.SkippedRuns; got != test.skipped {
				t.Errorf("Skipped %d runs, want %d", got, test.skipped)
			}
		})
	}
}

func TestIntervalsKeepTheirPhase(t *testing.T) {
	for length, want := range map[int][]int{25: {28, 56, 77}, 40: {42, 84}} {
		l := newLeader(t, v1.TimeTriggerSpec{Schedule: fmt.Sprintf("@every %ds", length)})
		var passes []int
		for second := 7; second < 90; second += 7 {
			l.crash(second)
			for _, run := range l.pass(second) {
				if passes = append(passes, second); run != len(passes)*length {
					t.Errorf("Run %d of every %d s was due at second %d", len(passes), length, run)
				}
				l.end(second, run)
				l.expect(second)
			}
		}
		if diff := cmp.Diff(want, passes); diff != "" {
			t.Errorf("Passes that started a run (-want, +got):\n%s", diff)
		}
	}
}

func TestEditsNeverFireForThePast(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@daily", MissedRuns: v1.MissedRunsAll})
	spec := &l.trigger.Spec
	l.trigger.Generation++

	spec.Schedule = "@every 10s"
	l.expect(103)
	spec.TimeZone, spec.Path = "Japan", "/other"
	l.expect(108)
	l.expect(113, 113)

	spec.Suspend = true
	l.expect(114)
	l.end(115, 113)
	l.expect(500)
	spec.Suspend = false
	l.expect(600)
	l.expect(610, 610)
	l.end(610, 610)
	l.expect(610)

	l.crash(645)
	spec.Schedule = everySecond
	l.expect(645)
	l.expectSkipped(v1.SkipScheduleChanged, 3, 620, 640)
	l.expect(646, 646)
}

func TestRunsOfATriggerThatWasEditedUnseenAreCounted(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@every 10s", MissedRuns: v1.MissedRunsAll})
	l.trigger.Generation, l.trigger.Status = 2, v1.TimeTriggerStatus{}
	l.crash(35)
	l.expect(35)
	l.expectSkipped(v1.SkipScheduleChanged, 3, 10, 30)
	l.expect(40, 40)
}

func TestRunThatWaitsForItsWriteMayBeSkipped(t *testing.T) {
	for reason, edit := range map[v1.SkipReason]func(*v1.TimeTriggerSpec){
		v1.SkipPastDeadline:    func(s *v1.TimeTriggerSpec) { s.StartingDeadline = "5s" },
		v1.SkipScheduleChanged: func(s *v1.TimeTriggerSpec) { s.Suspend = true },
	} {
		t.Run(string(reason), func(t *testing.T) {
			spec := v1.TimeTriggerSpec{Schedule: "@hourly", ConcurrencyPolicy: v1.ConcurrencyForbid}
			l := newLeader(t, spec)
			l.ActivateDue(at(3600), l.spare)
			edit(&l.trigger.Spec)
			l.expect(3606)
			l.expectSkipped(reason, 1, 3600, 3600)

			// A run is not skipped once it has started, under this leader or an earlier one.
			l = newLeader(t, spec)
			l.expect(3600, 3600)
			edit(&l.trigger.Spec)
			l.expect(3606)
			l.crash(3607)
			l.expect(3607)
			l.expect(3628, 3600)
		})
	}
}

func TestOnlyALongRunCostsTwoWrites(t *testing.T) {
	for length, want := range map[int]int{0: 1, 1: 1, 5: 2} {
		l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@every 10s"})
		l.writes = 0
		l.expect(10, 10)
		for second := range length {
			l.expect(10 + second)
		}
		l.end(10+length, 10)
		l.expect(10 + length)
		if l.writes != want {
			t.Errorf("A run of %d s cost %d writes, want %d", length, l.writes, want)
		}
	}
}

func TestCutRunIsRepeatedWhateverThePolicy(t *testing.T) {
	for _, spec := range []v1.TimeTriggerSpec{{}, {MissedRuns: v1.MissedRunsSkip}, {StartingDeadline: "5s"}} {
		spec.Schedule = "@hourly"
		l := newLeader(t, spec)
		l.expect(3600, 3600)
		l.crash(3700)
		l.expect(3700, 3600)
	}
}

func TestRoomIsBounded(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: everySecond, MissedRuns: v1.MissedRunsAll})
	l.expect(150, span(1, 100)...)
	l.expect(151)
	l.end(152, 7, 50)
	l.expect(152, 101, 102)

	l = newLeader(t, v1.TimeTriggerSpec{Schedule: everySecond})
	l.spare = -5
	l.expect(3, 1)
	if idle := l.NextPassIn(at(100), time.Minute); idle != capacityRetryInterval {
		t.Errorf("With a run waiting for room, Idle() = %v", idle)
	}
	l.spare = 1
	l.expect(4, 2)
}

func TestForbid(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: everySecond, ConcurrencyPolicy: v1.ConcurrencyForbid, MissedRuns: v1.MissedRunsAll})
	l.expect(1, 1)
	l.expect(2)
	l.end(3, 1)
	l.expect(4, 4)
	l.expectSkipped(v1.SkipOverlap, 2, 2, 3)
	l.end(4, 4)
	l.expect(4)

	// Missed runs are made one after another. Runs that come due meanwhile are skipped as overlapping.
	l.crash(6)
	l.expect(6, 5)
	l.end(8, 5)
	l.expect(8, 6)
	l.expectSkipped(v1.SkipOverlap, 2, 7, 8)

	// The target may still be working on a call that a crash cancelled, so the repeat waits. Another crash during that
	// wait does not extend it.
	l.crash(9)
	l.expect(9)
	l.crash(15)
	l.expect(15)
	l.expect(29)
	l.expect(30, 6)
	l.crash(31)
	l.expect(51)
	l.expect(52, 6)
}

// Whatever the policies and the crashes, a run is either skipped or seen to its end, and repeated only by a new leader.
func TestEveryRunIsAccountedFor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 36 {
		spec := v1.TimeTriggerSpec{
			Schedule:          everySecond,
			ConcurrencyPolicy: []v1.ConcurrencyPolicy{v1.ConcurrencyAllow, v1.ConcurrencyForbid}[random.IntN(2)],
			MissedRuns:        []v1.MissedRunsPolicy{v1.MissedRunsLatest, v1.MissedRunsAll, v1.MissedRunsSkip}[random.IntN(3)],
		}
		l := newLeader(t, spec)
		calls, startedHere, ended := map[int]int{}, map[int]bool{}, map[int]bool{}
		targetIdleAt := 0
		for second := 1; second < 200; second++ {
			if random.IntN(30) == 0 {
				second += random.IntN(20)
				l.crash(second)
				clear(calls)
				clear(startedHere)
			}
			for _, run := range slices.Sorted(maps.Keys(calls)) {
				if calls[run] <= second {
					l.end(second, run)
					ended[run] = true
					delete(calls, run)
				}
			}
			for _, run := range l.pass(second) {
				if startedHere[run] || ended[run] || run > second {
					t.Fatalf("%+v: run %d was started again, or early, at second %d", spec, run, second)
				}
				if spec.ConcurrencyPolicy == v1.ConcurrencyForbid && second < targetIdleAt {
					t.Fatalf("%+v: run %d was started at second %d, with the target busy until %d", spec, run, second, targetIdleAt)
				}
				startedHere[run], targetIdleAt = true, second+random.IntN(int(timeout.Seconds()))
				calls[run] = targetIdleAt
			}
		}

		status := l.Status()
		taken := int(status.NextRunTime.Sub(epoch).Seconds()) - 1
		if got := len(ended) + len(status.ActiveRuns) + int(status.SkippedRuns); got != taken {
			t.Fatalf("%+v: of %d runs, %d ended, %d are active and %d were skipped", spec, taken, len(ended), len(status.ActiveRuns), status.SkippedRuns)
		}
		if spec.ConcurrencyPolicy == v1.ConcurrencyAllow && spec.MissedRuns == v1.MissedRunsAll && (status.SkippedRuns > 0 || taken < 199) {
			t.Fatalf("%+v: %d runs were taken, and %d of them skipped", spec, taken, status.SkippedRuns)
		}
	}
}

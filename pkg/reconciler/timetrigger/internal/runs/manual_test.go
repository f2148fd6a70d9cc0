package runs

import (
	"math/rand/v2"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func (l *leader) request(second int) {
	metav1.SetMetaDataAnnotation(&l.trigger.ObjectMeta, stoke.RunAtAnnotationKey, at(second).Format(time.RFC3339))
}

func (l *leader) endManual(second, run int) {
	l.End(v1.EndedRun{ScheduledTime: metav1.NewTime(at(run)), Manual: true, Result: v1.RunSucceeded}, at(second).Add(time.Millisecond))
}

// expectManual checks every manual call that has been made so far.
func (l *leader) expectManual(want ...int) {
	l.Helper()
	testutil.Check(l.T, "The manual calls", want, l.manual)
}

func (l *leader) expectRefusal(want string) {
	l.Helper()
	testutil.Check(l.T, "The refusal", want, l.trigger.Status.LastRequest.Refusal)
}

func TestEachRequestIsAnsweredOnce(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: everySecond, Suspend: true, StartingDeadline: "1s"})
	for _, second := range []int{10, 20} {
		l.request(second)
		l.expect(second + 5)
		l.endManual(second+6, second)
		l.expect(second + 6)
	}
	l.crash(30)
	l.expect(30)
	l.trigger.Annotations = nil
	l.expect(31)
	for _, reapplied := range []int{20, 10} {
		l.request(reapplied)
		l.expect(32)
	}
	l.expectManual(10, 20)

	l.trigger.CreationTimestamp, l.trigger.Status = metav1.NewTime(at(40)), v1.TimeTriggerStatus{}
	l.crash(40)
	l.expect(40)
	l.expectRefusal("the request is older than the trigger")
	l.request(41)
	l.expect(3642)
	l.expectRefusal("the request is more than an hour old")
	l.expectManual(10, 20)
}

func TestRequestForLaterBlocksNoOther(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@daily"})
	l.request(month)
	l.expect(1)
	l.request(5)
	l.expect(4)
	l.expectManual()
	l.expect(5)
	l.expectManual(5)
}

func TestManualRunLeavesTheScheduleAlone(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@every 10s"})
	l.request(10)
	l.expect(10, 10)
	l.expectManual(10)
	l.end(11, 10)
	l.expect(11)
	if active := l.trigger.Status.ActiveRuns; len(active) != 1 || !active[0].Manual {
		t.Errorf("After the scheduled run of the same second ended, the active runs are %+v", active)
	}
	l.expect(20, 20)
}

func TestManualRunsObeyForbid(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@every 10s", ConcurrencyPolicy: v1.ConcurrencyForbid})
	l.expect(10, 10)
	l.request(11)
	l.expect(11)
	l.expectRefusal("the run tick-1767225610 has not ended, and the concurrencyPolicy is Forbid")
	l.end(12, 10)
	l.expect(12)
	l.expectManual()

	l.request(15)
	l.expect(15)
	l.expect(20)
	l.expectSkipped(v1.SkipOverlap, 1, 20, 20)

	// The target may still be working on the cancelled call, so nothing starts until its timeout has passed.
	l.crash(25)
	l.expect(25)
	l.expect(40)
	l.expectSkipped(v1.SkipOverlap, 3, 20, 40)
	l.expect(46)
	if last := l.trigger.Status.LastRun; last.ID() != "1767225615-manual" || last.Message != interruptedMessage {
		t.Errorf("The last run is %+v", last)
	}
	l.expect(50, 50)
	l.expectManual(15)
}

func TestManualRunNeedsRoom(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: everySecond, MissedRuns: v1.MissedRunsAll})
	l.request(100)
	l.expect(100, span(1, 100)...)
	l.expectRefusal("too many runs are under way, 100 of them this trigger's")
}

func TestManualRunIsStoredWithTheTargetThatItCalls(t *testing.T) {
	l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@daily", Target: v1.Target{Name: "old"}})
	l.request(1)
	l.AnswerRequest(l.trigger, at(1), l.spare)
	l.trigger.Status = *l.Status()
	l.trigger.Spec.Target.Name = "new"
	l.expect(2)
	l.expectManual(1)
	l.trigger.Spec.Target.Name = "newer"
	l.crash(3)
	l.expect(3)
	testutil.Check(t, "The target", "new", l.trigger.Status.LastRun.Target.Name)
}

// Whenever the leader changes, no request is called twice. Only a crash between its write and its call leaves one uncalled.
func TestManualRunIsCalledOnceThroughAnyChangeOfLeader(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		policy := []v1.ConcurrencyPolicy{v1.ConcurrencyAllow, v1.ConcurrencyForbid}[random.IntN(2)]
		l := newLeader(t, v1.TimeTriggerSpec{Schedule: "@daily", ConcurrencyPolicy: policy})
		l.request(1)
		calls, isCalling, mayBeLost := 0, false, false
		for second := 1; second < 30; second++ {
			switch now := at(second); random.IntN(7) {
			case 0:
				active := l.trigger.Status.ActiveRuns
				mayBeLost = mayBeLost || calls == 0 && len(active) > 0 && active[0].StartTime != nil
				l.crash(second)
				isCalling = false
			case 1:
				l.HandOver()
				l.trigger.Status = *l.Status()
				l.crash(second)
				isCalling = false
			case 2:
				l.trigger.Status = *l.Status()
			case 3:
				if isCalling {
					l.endManual(second, 1)
					isCalling = false
				}
			default:
				l.ApplySpec(l.trigger, now)
				l.EndInterrupted(now, timeout)
				l.AnswerRequest(l.trigger, now, l.spare)
				started := len(l.StartCalls(&l.trigger.Status, now, timeout))
				calls, isCalling = calls+started, isCalling || started > 0
			}
		}
		l.expect(100)
		if calls += len(l.manual); calls > 1 || calls == 0 && !mayBeLost {
			t.Fatalf("Under %s, a request was called %d times", policy, calls)
		}
		if isCalling || len(l.manual) > 0 {
			l.endManual(101, 1)
		}
		if status := l.Status(); len(status.ActiveRuns) > 0 || len(status.RecentRuns) != 1 {
			t.Fatalf("Under %s, a request left the status %+v", policy, status)
		}
	}
}

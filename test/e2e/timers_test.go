//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/google/go-cmp/cmp"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/call"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/recorder"
	"stoke.dev/stoke/test/internal/sandbox"
)

const nightlyExample = "nightly.yaml"

func TestNightlyExample(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	s.Deploy(build.Environment(v1.RuntimeNode, 1))
	applyExample(t, s, nightlyExample)
	trigger := &v1.TimeTrigger{ObjectMeta: s.Named("nightly")}
	s.AwaitReady(trigger)
	s.AwaitPods(cluster.OfFunction("report"), 0)

	s.Update(trigger, func() { trigger.Spec.Schedule = "@every 1s" })
	s.AwaitState(trigger, true, func() any { return trigger.Status.LastSuccessTime != nil })
	if logs := s.MustKubectl("logs", "--selector", cluster.OfFunction("report"), "--container", "function"); !strings.Contains(logs, "Run "+string(trigger.UID)) {
		t.Errorf("The function has logged %q, want a run", logs)
	}
	if table := s.MustKubectl("get", "sttime"); !regexp.MustCompile(`nightly +@every 1s +report +\d{4}-\S+Z +\w+ +Succeeded +True`).MatchString(table) {
		t.Errorf("kubectl shows no schedule, next run or result:\n%s", table)
	}
	s.Expect(s.Gateway("report."+s.Namespace), call.Refused(http.StatusNotFound, "no-route"))
}

// recording is a namespace with a recorder in it.
type recording struct {
	*sandbox.Sandbox
	t       *testing.T
	request call.Request
}

const recorderTimeout = "4s"

// newRecording needs the Environment "node".
func newRecording(t *testing.T, s *sandbox.Sandbox) recording {
	fn := recorder.Function("recorder")
	fn.Spec.Timeout = recorderTimeout
	s.Deploy(fn)
	return recording{Sandbox: s, t: t, request: s.Route(fn)}
}

// await returns a trigger's attempts once count of them were due after a time.
func (r recording) await(trigger *v1.TimeTrigger, count int, after time.Time) (attempts []recorder.Attempt) {
	r.t.Helper()
	r.Await(fmt.Sprint(count, " more calls by ", trigger.Name), func() error {
		attempts = r.attempts(trigger)
		if got := len(dueAfter(attempts, after)); got < count {
			return fmt.Errorf("%d of them", got)
		}
		return nil
	})
	return attempts
}

func (r recording) attempts(trigger *v1.TimeTrigger) []recorder.Attempt {
	r.t.Helper()
	all, err := recorder.Read(r.t.Context(), r.request)
	r.Must(err)
	return all[trigger.Name]
}

func dueAfter(attempts []recorder.Attempt, after time.Time) []recorder.Attempt {
	return slices.DeleteFunc(slices.Clone(attempts), func(a recorder.Attempt) bool { return !a.Scheduled.After(after) })
}

// expectNoOverlap looks at the calls that arrive from a time on, once one more is due.
func (r recording) expectNoOverlap(trigger *v1.TimeTrigger, since time.Time) {
	r.t.Helper()
	for _, attempt := range r.await(trigger, 1, time.Now()) {
		if attempt.Others > 0 && attempt.Arrived.After(since) {
			r.t.Errorf("The run of %v came while the function was at work on %d more", attempt.Scheduled, attempt.Others)
		}
	}
}

// timer calls the recorder every second.
func timer(name, path string, edits ...func(*v1.TimeTriggerSpec)) *v1.TimeTrigger {
	trigger := build.TimeTrigger(name, "recorder", build.EverySecond)
	trigger.Spec.Path = path
	for _, edit := range edits {
		edit(&trigger.Spec)
	}
	return trigger
}

func forbid(spec *v1.TimeTriggerSpec) { spec.ConcurrencyPolicy = v1.ConcurrencyForbid }

// The triggers share a function, and run side by side while one after another is looked at.
func TestTimeTriggers(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	s.Deploy(build.Environment(v1.RuntimeNode, 1))
	r := newRecording(t, s)

	plain := timer("plain", "/a%2Fb?c=d", func(spec *v1.TimeTriggerSpec) { spec.Method, spec.Body = "put", `{"days": 7}` })
	zoned := timer("zoned", "", func(spec *v1.TimeTriggerSpec) { spec.Schedule = "CRON_TZ=Asia/Singapore 0 9 * * 7" })
	slow, failing, hanging := timer("slow", "/?ms=1500", forbid), timer("failing", "/?status=500"), timer("hanging", "/?ms=60000")
	s.Deploy(plain, zoned, slow, failing, hanging)

	run := func(name string, test func(recording)) {
		t.Run(name, func(t *testing.T) { test(recording{Sandbox: s.For(t), t: t, request: r.request}) })
	}
	run("a run is a CloudEvent", func(r recording) { expectEvent(r, plain) })
	run("the image knows zones", func(r recording) {
		if next := zoned.Status.NextRunTime.UTC().Format("Mon 15:04"); next != "Sun 01:00" {
			r.t.Errorf("The next run is on %s", next)
		}
	})
	run("a missing target appears", testLateTarget)
	run("only the target changes", testNewTarget)
	run("only the zone changes", testNewZone)
	run("edits take effect", func(r recording) { testEdits(r, plain) })
	run("Forbid", func(r recording) {
		r.expectNoOverlap(slow, time.Time{})
		r.AwaitState(slow, true, func() any { return slow.Status.LastSkipped != nil && slow.Status.LastSkipped.Reason == v1.SkipOverlap })
	})
	run("a 5xx is retried", func(r recording) { expectEnd(r, failing, v1.RunFailed, 3) })
	run("a timeout is not", func(r recording) { expectEnd(r, hanging, v1.RunTimedOut, 1) })
}

func expectEvent(r recording, trigger *v1.TimeTrigger) {
	attempt := r.await(trigger, 1, time.Time{})[0]
	request := &http.Request{Header: http.Header{}, Body: io.NopCloser(strings.NewReader(attempt.Body))}
	for name, values := range attempt.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	event, err := cehttp.NewEventFromHTTPRequest(request)
	r.Must(err)
	r.Must(event.Validate())
	want := []string{"PUT /a%2Fb?c=d", fmt.Sprint(trigger.UID, "-", event.Time().Unix()), "application/json", trigger.Spec.Body}
	if diff := cmp.Diff(want, []string{attempt.Line, event.ID(), event.DataContentType(), string(event.Data())}); diff != "" {
		r.t.Errorf("The event (-want +got):\n%s", diff)
	}
}

func testLateTarget(r recording) {
	trigger := build.TimeTrigger("early", "late", build.EverySecond)
	r.Create(trigger)
	r.AwaitFailure(trigger, v1.ReasonTargetMissing, `Function "late" does not exist`)
	r.Create(build.Node("late", says("here")))
	r.AwaitReady(trigger)
	r.AwaitState(trigger, true, func() any { return trigger.Status.LastSuccessTime != nil })
	r.Delete(trigger)
}

// testNewTarget needs the Function that testLateTarget makes.
func testNewTarget(r recording) {
	trigger := timer("retargeted", "", func(spec *v1.TimeTriggerSpec) { spec.Target.Name, spec.MissedRuns = "late", v1.MissedRunsAll })
	r.Deploy(trigger)
	r.AwaitState(trigger, true, func() any { return trigger.Status.LastSuccessTime != nil })
	r.expectNextRunAfter(trigger, func() { trigger.Spec.Target.Name = "recorder" })
}

func testNewZone(r recording) {
	// Dhaka is six hours ahead of UTC all year. The second hour is for a test that runs into it.
	hour := time.Now().UTC().Hour() + 6
	trigger := timer("rezoned", "", func(spec *v1.TimeTriggerSpec) {
		spec.Schedule, spec.MissedRuns = fmt.Sprintf("* * %d,%d * * *", hour%24, (hour+1)%24), v1.MissedRunsAll
	})
	r.Deploy(trigger)
	if next := trigger.Status.NextRunTime; time.Until(next.Time) < 4*time.Hour {
		r.t.Fatalf("In UTC the next run is at %v, want it hours away", next)
	}
	r.expectNextRunAfter(trigger, func() { trigger.Spec.TimeZone = "Asia/Dhaka" })
}

// expectNextRunAfter makes an edit from which on the recorder is due a run each second. It deletes the trigger.
func (r recording) expectNextRunAfter(trigger *v1.TimeTrigger, edit func()) {
	r.t.Helper()
	r.Update(trigger, edit)
	r.AwaitReady(trigger)
	next := time.Now().Truncate(time.Second).Add(time.Second)
	r.Await(fmt.Sprint("the run of ", next), func() error {
		if attempts := r.attempts(trigger); !slices.ContainsFunc(attempts, func(a recorder.Attempt) bool { return a.Scheduled.Equal(next) }) {
			return fmt.Errorf("%d others", len(attempts))
		}
		return nil
	})
	r.Delete(trigger)
}

// testEdits tells the time by the runs of clock.
func testEdits(r recording, clock *v1.TimeTrigger) {
	trigger := timer("edited", "/old", func(spec *v1.TimeTriggerSpec) { spec.MissedRuns = v1.MissedRunsAll })
	r.Deploy(trigger)
	edit := func(change func()) time.Time {
		r.Update(trigger, change)
		r.AwaitReady(trigger)
		return time.Now()
	}

	edited := edit(func() { trigger.Spec.Method, trigger.Spec.Path = http.MethodGet, "/new" })
	if line := dueAfter(r.await(trigger, 1, edited), edited)[0].Line; line != "GET /new" {
		r.t.Errorf("The run after the edit is %s", line)
	}

	suspended := edit(func() { trigger.Spec.Suspend = true })
	r.await(clock, 2, suspended)
	resuming := time.Now()
	resumed := edit(func() { trigger.Spec.Suspend = false })
	if first := dueAfter(r.await(trigger, 1, resumed), suspended)[0]; first.Scheduled.Before(resuming) {
		r.t.Errorf("The run of %v was made, though suspended from %v to %v", first.Scheduled, suspended, resuming)
	}

	r.Delete(trigger)
	// A watch is in order, so a controller that has seen this edit has seen the deletion.
	r.Update(clock, func() { clock.Spec.Body = "after the deletion" })
	r.AwaitReady(clock)
	deleted := time.Now()
	r.await(clock, 2, deleted)
	if late := dueAfter(r.attempts(trigger), deleted); len(late) > 0 {
		r.t.Errorf("%d runs came after the deletion", len(late))
	}
}

func expectEnd(r recording, trigger *v1.TimeTrigger, result v1.RunResult, attempts int) {
	r.AwaitState(trigger, true, func() any { return trigger.Status.LastRun != nil })
	last := trigger.Status.LastRun
	calls := slices.DeleteFunc(r.attempts(trigger), func(a recorder.Attempt) bool { return a.ID != fmt.Sprint(trigger.UID, "-", last.ScheduledTime.Unix()) })
	if last.Result != result || int(last.Attempts) != attempts || len(calls) != attempts {
		r.t.Errorf("The last run is %+v, and made %d calls with its ID; want %s after %d", last, len(calls), result, attempts)
	}
}

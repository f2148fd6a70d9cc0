//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/test/internal/build"
	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/recorder"
)

// listedRun is part of what "stoke runs -o json" prints.
type listedRun struct {
	ID, Result         string
	Target             v1.Target
	Manual             bool
	StartTime, EndTime time.Time
}

func (d *developer) runs(name string) (runs []listedRun) {
	d.t.Helper()
	d.Must(json.Unmarshal([]byte(d.stoke(0, "", "runs", name, "-o", "json")), &runs))
	return runs
}

// runNow wants the exit code and the text, and returns the run.
func (d *developer) runNow(code int, text, name string, flags ...string) (run listedRun) {
	d.t.Helper()
	d.Must(json.Unmarshal([]byte(d.stoke(code, text, append([]string{"runs", name, "--now", "-o", "json"}, flags...)...)), &run))
	return run
}

func TestRuns(t *testing.T) {
	t.Parallel()
	runDevelopers(t, map[string]func(*developer){
		"PythonJob":  (*developer).looksAfterAJob,
		"NodeScript": (*developer).schedulesANodeScript,
		"Kubectl":    (*developer).requestsRunsWithKubectl,
	})
}

// The job raises in each attempt of its second run, unless FIXED is set.
const flakyJob = `import os
import time

seen = []

def handler(request):
    run = request.headers["ce-id"]
    if run not in seen:
        seen.append(run)
    time.sleep(0.25)
    print("run", seen.index(run))
    if seen.index(run) == 1 and "FIXED" not in os.environ:
        raise RuntimeError("the ledger does not balance")
    return "done"
`

func (d *developer) looksAfterAJob() {
	d.Create(build.Environment(v1.RuntimePython, 1))
	d.write("report.py", flakyJob)
	d.stoke(0, "", "deploy", "report.py", "--no-route", "--min-pods", "1", "--max-pods", "1")
	d.stoke(1, "deploy it again with a schedule", "runs", "report")
	d.stoke(0, "", "deploy", "report.py", "--schedule", "@every 24h")
	d.stoke(0, "report has not run yet", "runs", "report")

	before := time.Now()
	good := d.runNow(0, "", "report")
	if good.Result != "Succeeded" || good.Target.Name != "report" || good.StartTime.Before(before) || good.EndTime.After(time.Now()) || good.EndTime.Sub(good.StartTime) < 250*time.Millisecond {
		d.t.Errorf("The run that was started at %v is %+v", before, good)
	}
	bad := d.runNow(1, `failed: the target replied 500 Internal Server Error; see "stoke runs report report-`, "report")
	d.stoke(0, "the ledger does not balance", "runs", "report", "--logs")
	if log := d.stoke(0, "", "runs", "report", good.ID, "--logs"); log != "run 0\n" {
		d.t.Errorf("The log of the first run is %q", log)
	}
	d.stoke(1, "has no recent run", "runs", "report", "report-1", "--logs")

	// Each deploy rewrites the trigger, which must neither lose its history nor repeat the last request.
	d.stoke(0, "Updated the TimeTrigger", "deploy", "report.py", "--schedule", "@every 1s")
	var runs []listedRun
	d.Await("the first run to leave the history", func() error {
		if runs = d.runs("report"); slices.ContainsFunc(runs, func(run listedRun) bool { return run.ID == good.ID }) {
			return fmt.Errorf("%d runs", len(runs))
		}
		return nil
	})
	d.Await("ten later successes", func() error {
		runs = slices.DeleteFunc(d.runs("report"), func(run listedRun) bool { return run.Result == "Running" })
		if len(runs) != 11 {
			return fmt.Errorf("%d runs", len(runs))
		}
		return nil
	})
	if diff := cmp.Diff([]listedRun{bad}, slices.DeleteFunc(runs, func(run listedRun) bool { return !run.Manual && run.Result == "Succeeded" })); diff != "" {
		d.t.Errorf("The runs that are manual or failed (-want +got):\n%s", diff)
	}
	d.stoke(0, bad.ID, "runs", "report")
	d.runNow(0, "Succeeded", "report")

	// The failure's traceback outlives its pod.
	pod := d.AwaitPods(cluster.OfFunction("report"), 1)[0]
	d.stoke(0, "", "deploy", "report.py", "--schedule", "@every 24h", "--env", "FIXED=yes")
	d.AwaitGone(&pod)
	d.stoke(0, "| RuntimeError: the ledger does not balance", "describe", "report")
	d.stoke(0, "run ", "runs", "report", "--now", "--logs")
}

func (d *developer) schedulesANodeScript() {
	d.Create(build.Environment(v1.RuntimeNode, 1))
	d.write("mail.ts", `async function main(): Promise<void> { console.log("sent") }
main()`)
	d.stoke(0, "stoke runs mail --now --logs", "deploy", "mail.ts", "--schedule", "@every 24h")
	d.runNow(0, "Succeeded", "mail")
	d.Await("the log to have one run, and none from the load", func() error {
		if log := d.stoke(0, "", "logs", "mail", "--prefix=false"); log != "sent\n" {
			return fmt.Errorf("%q", log)
		}
		return nil
	})
}

// longRun is the path of a run that outlasts the steps that need it to be under way.
const longRun = "/?ms=50000"

// patientRecording has a recorder whose timeout allows for a longRun.
func (d *developer) patientRecording() recording {
	fn := recorder.Function("recorder")
	d.Deploy(build.Environment(v1.RuntimeNode, 1), fn)
	return recording{Sandbox: d.Sandbox, t: d.t, request: d.Route(fn)}
}

func (d *developer) requestsRunsWithKubectl() {
	r := d.patientRecording()
	paused, lone := timer("paused", "/", suspend), timer("lone", longRun, suspend, forbid)
	d.Deploy(paused, lone)

	d.stoke(1, "has the schedules lone, paused; name the one to run", "runs", "recorder", "--now")
	first := d.runNow(0, "Requested", "lone", "--wait", "0")
	d.stoke(1, "the run "+first.ID+" has not ended, and the concurrencyPolicy is Forbid", "runs", "lone", "--now")

	annotate := func(value string) (string, error) {
		return d.Kubectl("", "annotate", "--overwrite", "sttime", "paused", stoke.RunAtAnnotationKey+"="+value)
	}
	if output, err := annotate("now"); err == nil || !strings.Contains(fmt.Sprint(output, err), "expected a time such as") {
		d.t.Errorf("A request that is no time got %q and %v", output, err)
	}
	requested := time.Now().Truncate(time.Second)
	_, err := annotate(requested.Format(time.RFC3339))
	d.Must(err)
	if got, want := r.await(paused, 1, time.Time{})[0].ID, fmt.Sprintf("%s-%d-manual", paused.UID, requested.Unix()); got != want {
		d.t.Errorf("The run's ce-id is %s, want %s", got, want)
	}

	// A run that is requested after each step shows that the controller has seen that step.
	d.runNow(0, "", "paused")
	_, err = annotate(requested.Format(time.RFC3339))
	d.Must(err)
	d.runNow(0, "", "paused")
	d.Refresh(paused)
	backup := d.MustKubectl("get", "sttime", "paused", "--output", "yaml")
	d.AwaitState(paused, true, func() any { return time.Since(paused.Status.LastRequest.Time.Time) > time.Second })
	d.Delete(paused)
	_, err = d.Kubectl(backup, "create", "--filename", "-")
	d.Must(err)
	restored := &v1.TimeTrigger{ObjectMeta: d.Named("paused")}
	d.AwaitState(restored, true, func() any { return restored.Status.LastRequest != nil })
	d.runNow(0, "", "paused")
	if calls := r.attempts(paused); len(calls) != 4 {
		d.t.Errorf("Four requests made %d calls: %+v", len(calls), calls)
	}
	if calls := r.attempts(lone); len(calls) != 1 {
		d.t.Errorf("A request and a refused one made %d calls", len(calls))
	}
}

func suspend(spec *v1.TimeTriggerSpec) { spec.Suspend = true }

// It stops the controllers, so it must not call t.Parallel.
func TestManualRunsAreCalledOnceThroughARestart(t *testing.T) {
	d := newDeveloper(t)
	r := d.patientRecording()
	ended, cut, waiting := timer("ended", "/", suspend), timer("cut", longRun, suspend), timer("waiting", "/", suspend)
	d.Deploy(ended, cut, waiting)
	d.runNow(0, "", "ended")
	awaitCut := d.start(d.command("runs", "cut", "--now"))
	r.await(cut, 1, time.Time{})
	restoreControllersAfter(t, d.Sandbox)

	d.Must(d.Cluster.ScaleComponent(t.Context(), "controller", 0))
	awaitWaiting := d.start(d.command("runs", "waiting", "--now"))
	awaitWaiting("Requested the run")
	d.Must(d.Cluster.ScaleComponent(t.Context(), "controller", cluster.Replicas))
	awaitWaiting("Succeeded")
	awaitCut("failed: the controller was replaced during the call")

	d.runNow(0, "", "ended")
	got := []int{len(r.attempts(ended)), len(r.attempts(cut)), len(r.attempts(waiting))}
	if diff := cmp.Diff([]int{2, 1, 1}, got); diff != "" {
		t.Errorf("The calls of each trigger (-want +got):\n%s", diff)
	}
}

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/internal/testutil"
)

const scheduleList = `{"items": [
	{"metadata": {"name": "report", "uid": "1", "resourceVersion": "7"}, "spec": {"target": {"name": "report"}, "suspend": true}, "status": {
		"skippedRuns": 4, "lastSkipped": {"reason": "Overlap", "lastTime": "2026-01-01T00:00:30Z"},
		"recentRuns": [
			{"scheduledTime": "2026-01-01T00:02:00Z", "manual": true, "startTime": "2026-01-01T00:02:01.250000Z", "duration": "12.4ms", "result": "Succeeded", "attempts": 1},
			{"scheduledTime": "2026-01-01T00:00:00Z", "target": {"kind": "Function", "name": "older"}, "startTime": "2026-01-01T00:00:00.001000Z", "duration": "1m3.25s",
				"result": "Failed", "attempts": 3, "statusCode": 500, "message": "no\n\u001b[2J"}]}},
	{"metadata": {"name": "weekly"}, "spec": {"target": {"name": "report"}}, "status": {
		"lastRun": {"scheduledTime": "2026-01-01T00:01:00Z", "endTime": "2026-01-01T00:01:05Z", "result": "TimedOut", "attempts": 1, "message": "timeout"}}},
	{"metadata": {"name": "am"}, "spec": {"target": {"name": "sync"}}},
	{"metadata": {"name": "pm"}, "spec": {"target": {"name": "sync"}}},
	{"metadata": {"name": "mail"}, "spec": {"target": {"kind": "ServerlessService", "name": "wiki"}}},
	{"metadata": {"name": "digest"}, "spec": {"target": {"name": "mail"}}}
]}`

func schedulesAPI(t *testing.T) string {
	return fakeAPI(t, http.StatusOK, map[string]string{
		"":                                    "{}",
		"/namespaces/default/timetriggers":    scheduleList,
		"/namespaces/default/functions/plain": "{}",
		"/namespaces/default/functions/flags": `{"metadata": {"labels": {"app.kubernetes.io/managed-by": "stoke-cli"}}}`,
		"/namespaces/default/functions/filed": `{"metadata": {"annotations": {"cli.stoke.dev/declared-labels": ""}}}`,
	}).URL
}

func TestRunsOfAllSchedulesAreListed(t *testing.T) {
	local := func(seconds int64) string { return time.Unix(1767225600+seconds, 0).Format("2006-01-02 15:04:05 MST") }
	stdout, stderr, code := stokeCommand(t, "runs", "report", "-s", schedulesAPI(t))
	want := "ID|STARTED|RESULT|DURATION|ATTEMPTS|MESSAGE\n" +
		"report-1767225720-manual|" + local(121) + "|Succeeded|12ms|1|-\n" +
		"weekly-1767225660|" + local(60) + "|TimedOut|-|1|timeout\n" +
		"report-1767225600|" + local(0) + `|Failed|1m3s|3|no \x1b[2J` + "\n"
	testutil.Check(t, "The table", want, regexp.MustCompile("  +").ReplaceAllString(stdout, "|"))
	testutil.Check(t, "The notes", "report has skipped 4 of its runs, most recently that of "+local(30)+": Overlap\nreport is suspended\n", stderr)
	testutil.Check(t, "The exit code", 0, code)
}

func TestRunsForPrograms(t *testing.T) {
	server := schedulesAPI(t)
	stdout, _, _ := stokeCommand(t, "runs", "report", "-o", "json", "-s", server)
	var got []map[string]any
	testutil.CheckError(t, json.Unmarshal([]byte(stdout), &got), "")
	testutil.Check(t, "The two oldest runs", []map[string]any{{
		"id": "weekly-1767225660", "trigger": "weekly", "target": map[string]any{"kind": "Function", "name": "report"}, "manual": false,
		"scheduledTime": "2026-01-01T00:01:00Z", "startTime": "2026-01-01T00:01:00Z", "endTime": "2026-01-01T00:01:06Z",
		"result": "TimedOut", "attempts": 1.0, "message": "timeout",
	}, {
		"id": "report-1767225600", "trigger": "report", "target": map[string]any{"kind": "Function", "name": "older"}, "manual": false,
		"scheduledTime": "2026-01-01T00:00:00Z", "startTime": "2026-01-01T00:00:00.001Z", "endTime": "2026-01-01T00:01:03.251Z", "durationSeconds": 63.25,
		"result": "Failed", "attempts": 3.0, "statusCode": 500.0, "message": "no\n\x1b[2J",
	}}, got[1:])

	stdout, _, _ = stokeCommand(t, "runs", "am", "-o", "json", "-s", server)
	testutil.Check(t, "No runs", "[]\n", stdout)
}

func TestRunsSaysWhatToDoNext(t *testing.T) {
	server := schedulesAPI(t)
	for line, want := range map[string]struct {
		code int
		text string
	}{
		"runs sync":                    {0, `sync has not run yet; start a run with "stoke runs sync --now"`},
		"runs gone":                    {1, `has no function or TimeTrigger "gone"; see`},
		"runs plain":                   {1, "has no schedule, and so no runs; apply a TimeTrigger"},
		"runs flags --now":             {1, "; deploy it again with a schedule such as --schedule"},
		"runs filed":                   {1, "; add a TimeTrigger to its stoke.yaml"},
		"runs sync --now":              {1, `has the schedules am, pm; name the one to run, as in "stoke runs am --now"`},
		"runs mail --now":              {1, `a TimeTrigger that calls wiki; name one of the function's own schedules, as in "stoke runs digest --now"`},
		"runs pm --now":                {1, "pm calls the Function sync, which does not exist; "},
		"runs":                         {2, "name a function or a TimeTrigger; "},
		"runs a --now --logs --wait 0": {2, "--logs does not go with --wait 0"},
		"runs a b c":                   {2, "one argument too many; "},
		"runs a --wait 1m":             {2, "--wait needs --now; "},
		"runs a --now --wait -1s":      {2, "--wait is negative; "},
	} {
		stdout, stderr, code := stokeCommand(t, append(strings.Fields(line), "-s", server)...)
		if code != want.code || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want.text) {
			t.Errorf("stoke %s: got %d, %q and %q; want %d and one line with %q", line, code, stdout, stderr, want.code, want.text)
		}
	}
}

func TestRunsCompletesWhatHasASchedule(t *testing.T) {
	stdout, _, _ := stokeCommand(t, "__complete", "runs", "-s", schedulesAPI(t), "")
	testutil.Check(t, "The choices", "am\ndigest\nmail\npm\nreport\nsync\nweekly\n:4\n", stdout)
}

func TestRunNowExitsAsTheRunDoes(t *testing.T) {
	for _, test := range []struct {
		result, flags, shown, last string
		code                       int
	}{
		{"Succeeded", "", "Succeeded", "Requested the run report-1767312000-manual", 0},
		{"TimedOut", "", "TimedOut", `stoke: the run report-1767312000-manual failed: too slow; see "stoke runs report report-1767312000-manual --logs"`, 1},
		{"Failed", "--wait 0 -o yaml", "result: Requested", "Requested the run report-1767312000-manual", 0},
	} {
		var patch atomic.Value
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Date", "Fri, 02 Jan 2026 00:00:00 GMT")
			if r.Method == http.MethodPatch {
				patch.Store(string(testutil.Must(io.ReadAll(r.Body))))
			}
			if strings.HasSuffix(r.URL.Path, "/timetriggers") {
				fmt.Fprint(w, scheduleList)
				return
			}
			fmt.Fprintf(w, `{"metadata": {"name": "report", "uid": "1"}, "spec": {"target": {"name": "report"}}, "status": {"recentRuns": [
				{"scheduledTime": "2026-01-02T00:00:00Z", "manual": true, "startTime": "2026-01-02T00:00:00.000000Z", "result": %q, "message": "too slow"}]}}`, test.result)
		}))
		t.Cleanup(server.Close)
		stdout, stderr, code := stokeCommand(t, strings.Fields("runs report --now -s "+server.URL+" "+test.flags)...)
		if code != test.code || !strings.Contains(stdout, test.shown) || !strings.HasSuffix(stderr, test.last+"\n") {
			t.Errorf("%+v: got %d, %q and %q", test, code, stdout, stderr)
		}
		testutil.Check(t, "The patch", `{"metadata":{"annotations":{"stoke.dev/run-at":"2026-01-02T00:00:00Z"},"resourceVersion":"7"}}`, patch.Load())
	}
}

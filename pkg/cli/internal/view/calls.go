package view

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/trigger/async"
)

// Calls writes a table with a row for each async call.
func Calls(w io.Writer, now time.Time, list []*callapi.Call) error {
	t := newTable(w)
	t.row("ID", "STATE", "AGE", "ATTEMPTS", "REQUEST", "RESULT")
	for _, call := range list {
		t.row(call.ID, string(call.State), duration.HumanDuration(now.Sub(call.Accepted)), attemptsOf(call), requestLine(call), cmp.Or(resultOf(now, call), "-"))
	}
	return t.Flush()
}

// attemptsOf includes the attempt that is under way.
func attemptsOf(call *callapi.Call) string {
	if call.State == callapi.Running {
		return fmt.Sprint(call.Attempts + 1)
	}
	return fmt.Sprint(call.Attempts)
}

func requestLine(call *callapi.Call) string { return call.Request.Method + " " + call.Request.URI }

func resultOf(now time.Time, call *callapi.Call) string {
	switch {
	case call.State == callapi.Succeeded && call.Reply != nil:
		return statusLine(call.Reply.Status)
	case call.State == callapi.Delayed:
		due := "due in " + duration.HumanDuration(call.Due.Sub(now))
		if call.Due.Before(now) {
			due = "due for " + duration.HumanDuration(now.Sub(call.Due))
		}
		return strings.TrimPrefix(strings.TrimSuffix(call.Error, ".")+"; "+due, "; ")
	default:
		return call.Error
	}
}

func statusLine(status int) string { return fmt.Sprint(status, " ", http.StatusText(status)) }

// Call writes all that is known of one async call, except its bodies.
func Call(w io.Writer, now time.Time, scope kube.Scope, call *callapi.Call) error {
	t := newTable(w)
	at := func(label string, when time.Time) {
		if !when.IsZero() {
			t.field(label, when.In(now.Location()).Format(runTimeLayout))
		}
	}
	t.field("Call", fmt.Sprintf("%s, of %s", call.ID, call.Function))
	t.field("State", strings.Replace(string(call.State), string(callapi.Failed), "Failed, and kept as a dead letter", 1))
	t.field("EventTrigger", call.EventTrigger)
	t.field("Result", resultOf(now, call))
	t.field("Attempts", attemptsOf(call))
	at("Accepted", call.Accepted)
	if !call.State.HasEnded() {
		at("Expires", call.Expires)
	}
	at("Ended", call.Ended)
	at("Kept until", call.KeepUntil)
	if next := call.FollowUp; next != nil {
		t.field("Followed by", scope.Command("stoke calls get", next.Function, next.ID))
	}

	t.field("Request", requestLine(call))
	t.headers(call.Request.Header)
	t.field("Credentials left out", strings.Join(call.Request.RemovedHeaders, ", "))
	if size := call.Request.Body.Size; size > 0 {
		t.field("Request body", fmt.Sprintf("%d bytes; see %s", size, scope.Command("stoke calls get", call.Function, call.ID, "--request")))
	}
	if reply := call.Reply; reply != nil {
		t.field("Reply", statusLine(reply.Status))
		t.headers(reply.Header)
		size := fmt.Sprint(reply.Body.Size, " bytes")
		if reply.IsTruncated {
			size = "the first " + size
		}
		t.field("Reply body", fmt.Sprintf("%s; see %s", size, scope.Command("stoke calls get", call.Function, call.ID, "--reply")))
	}
	return t.Flush()
}

func (t table) headers(header http.Header) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			t.row("", name+": "+value)
		}
	}
}

// describeAsync says nothing of a function that has no async calls and no settings for them.
func describeAsync(scope kube.Scope, fn *v1.Function, counts callapi.Counts, now time.Time) (lines []string) {
	if counts.Backlog() > 0 {
		line := fmt.Sprintf("%d running, %d queued, %d delayed", counts.Running, counts.Queued, counts.Delayed)
		if !counts.WaitingSince.IsZero() {
			line += "; the oldest that is queued has waited " + duration.HumanDuration(max(now.Sub(counts.WaitingSince), 0))
		}
		lines = append(lines, line)
	}
	if counts.Backlog() > 0 && counts.IsOutOfSpace {
		lines = append(lines, "none can start, because the namespace has twice call-bytes in the store; free some with stoke calls purge")
	}
	if counts.Failed > 0 {
		lines = append(lines, fmt.Sprintf("%s; see %s", Count(counts.Failed, "dead letter"), scope.Command("stoke calls list", fn.Name, "--state", "failed")))
	}
	if fn.Spec.Async == nil {
		return lines
	}
	settings := async.SettingsOf(fn.Spec.Async, 0)
	line := fmt.Sprintf("up to %s, and %d at once", Count(int64(settings.Retry.Attempts), "attempt"), settings.MaxInFlight)
	if settings.OnSuccess != "" {
		line += "; on success calls " + settings.OnSuccess
	}
	if settings.OnFailure != "" {
		line += "; on failure calls " + settings.OnFailure
	}
	return append(lines, line)
}

// MissingFollowUps returns a line for each target of a function's onSuccess or onFailure that is known not to exist.
func MissingFollowUps(ctx context.Context, client *kube.Client, fn *v1.Function) (lines []string) {
	settings := async.SettingsOf(fn.Spec.Async, 0)
	for _, name := range slices.Compact([]string{settings.OnSuccess, settings.OnFailure}) {
		if name == "" || name == fn.Name {
			continue
		}
		if _, err := client.Stoke.ServerlessServices(fn.Namespace).Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			lines = append(lines, fmt.Sprintf("%s does not exist, so the calls that %s makes to it wait; deploy it, or correct the name", name, fn.Name))
		}
	}
	return lines
}

// Count returns a number and a noun whose plural ends in s.
func Count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

package runs

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/google/go-cmp/cmp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

func newRun(t *testing.T, spec v1.TimeTriggerSpec) Run {
	spec.Target.Name = "hello"
	trigger := &v1.TimeTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "nightly", UID: "uid"}, Spec: spec}
	trigger.SetDefaults(t.Context())
	return Run{Trigger: trigger, Timeout: time.Minute, ScheduledTime: epoch}
}

// newSender returns a Sender whose gateway is the handler.
func newSender(t *testing.T, handler http.HandlerFunc) *Sender {
	live := httptest.NewServer(handler)
	t.Cleanup(live.Close)
	s := NewSender(delivery.NewClient(func() []string { return []string{live.Listener.Addr().String()} }))
	s.backoff = time.Millisecond
	return s
}

func TestRunIsACloudEvent(t *testing.T) {
	for _, test := range []struct {
		spec            v1.TimeTriggerSpec
		isFission       bool
		line, mediaType string
	}{
		{spec: v1.TimeTriggerSpec{}, line: "POST hello.ns/"},
		{spec: v1.TimeTriggerSpec{Method: "GET", Path: "/a%2Fb?c=d"}, isFission: true, line: "GET hello.ns/a%2Fb?c=d"},
		{spec: v1.TimeTriggerSpec{Body: `{"days": 7}`}, line: "POST hello.ns/", mediaType: "application/json"},
		{spec: v1.TimeTriggerSpec{Body: "seven"}, line: "POST hello.ns/", mediaType: "text/plain"},
		{spec: v1.TimeTriggerSpec{Body: "7", ContentType: "text/csv"}, line: "POST hello.ns/", mediaType: "text/csv"},
	} {
		run := newRun(t, test.spec)
		run.IsFission = test.isFission
		// Each attempt must be the same event.
		outcome := newSender(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
			event, err := cehttp.NewEventFromHTTPRequest(r)
			if err != nil || event.Validate() != nil {
				t.Errorf("The request is the event %v, with the error %v", event, err)
				return
			}
			want := []any{
				test.line, "uid-1767225600", epoch, "dev.stoke.timetrigger.run", "/apis/stoke.dev/v1/namespaces/ns/timetriggers/nightly",
				test.mediaType, test.spec.Body, test.isFission,
			}
			got := []any{
				r.Method + " " + r.Host + r.RequestURI, event.ID(), event.Time(), event.Type(), event.Source(),
				event.DataMediaType(), string(event.Data()), r.Header.Get("X-Fission-Timer-Name") == "nightly",
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("The event (-want, +got):\n%s", diff)
			}
		}).Send(t.Context(), run)
		if outcome.StatusCode != http.StatusInternalServerError {
			t.Errorf("The outcome is %+v, so the handler was not called", outcome)
		}
	}
}

func TestManualRunHasAnIDOfItsOwn(t *testing.T) {
	run := newRun(t, v1.TimeTriggerSpec{})
	run.Manual = true
	ids := make(chan string, 1)
	got := newSender(t, func(_ http.ResponseWriter, r *http.Request) { ids <- r.Header.Get("Ce-Id") }).Send(t.Context(), run)
	if id := <-ids; id != "uid-1767225600-manual" || got.ID() != "1767225600-manual" {
		t.Errorf("The event %q has the outcome %+v", id, got)
	}
}

func TestMessageIsNotCutInsideACharacter(t *testing.T) {
	got := newSender(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(stoke.ErrorHeader, "timeout")
		http.Error(w, strings.Repeat("€", 200), http.StatusGatewayTimeout)
	}).Send(t.Context(), newRun(t, v1.TimeTriggerSpec{}))
	if want := "timeout: " + strings.Repeat("€", 170); got.Message != want {
		t.Errorf("The message is %q, want %q", got.Message, want)
	}
}

func reply(status int, refusal string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(stoke.ErrorHeader, refusal)
		w.Header().Set("Location", "/elsewhere")
		http.Error(w, "Because.", status)
	}
}

func TestOutcomes(t *testing.T) {
	hangUp := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	breakOff := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "10") }
	ok := reply(http.StatusAccepted, "")
	for _, test := range []struct {
		name    string
		replies []http.HandlerFunc
		result  v1.RunResult
		status  int32
		message string
	}{
		{"success", []http.HandlerFunc{ok}, v1.RunSucceeded, 202, ""},
		{"a 4xx", []http.HandlerFunc{reply(404, "")}, v1.RunFailed, 404, "the target replied 404 Not Found"},
		{"a redirect", []http.HandlerFunc{reply(307, "")}, v1.RunFailed, 307, "the target replied 307 Temporary Redirect"},
		{"a 5xx, the target's own 504 too", []http.HandlerFunc{reply(500, ""), reply(504, ""), ok}, v1.RunSucceeded, 202, ""},
		{"no reply, and a target not yet known", []http.HandlerFunc{hangUp, reply(404, "unknown-host"), ok}, v1.RunSucceeded, 202, ""},
		{"retries run out", []http.HandlerFunc{reply(502, "connection-failed"), reply(503, "start-timeout"), reply(503, "cannot-start")},
			v1.RunFailed, 503, "cannot-start: Because."},
		{"a timeout", []http.HandlerFunc{reply(504, "timeout")}, v1.RunTimedOut, 504, "timeout: Because."},
		{"a reply that breaks off", []http.HandlerFunc{breakOff}, v1.RunFailed, 200, "the reply broke off: unexpected EOF"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var calls atomic.Int32
			got := newSender(t, func(w http.ResponseWriter, r *http.Request) {
				test.replies[calls.Add(1)-1](w, r)
			}).Send(t.Context(), newRun(t, v1.TimeTriggerSpec{}))
			want := v1.EndedRun{ScheduledTime: metav1.NewTime(epoch), Result: test.result, Attempts: int32(len(test.replies)), StatusCode: test.status, Message: test.message}
			want.Target = v1.Target{Kind: v1.TargetKindFunction, Name: "hello"}
			if diff := cmp.Diff(want, got); diff != "" || calls.Load() != want.Attempts {
				t.Errorf("The outcome of %d calls (-want, +got):\n%s", calls.Load(), diff)
			}
		})
	}
}

func TestHugeReplyHeaderFails(t *testing.T) {
	for size, want := range map[int]v1.RunResult{120 << 10: v1.RunSucceeded, 140 << 10: v1.RunFailed} {
		s := newSender(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", strings.Repeat("a", size)) })
		if got := s.Send(t.Context(), newRun(t, v1.TimeTriggerSpec{})); got.Result != want {
			t.Errorf("The outcome of a header of %d bytes is %+v", size, got)
		}
	}
}

func TestNoGateway(t *testing.T) {
	got := NewSender(delivery.NewClient(func() []string { return nil })).Send(t.Context(), newRun(t, v1.TimeTriggerSpec{Retries: new(int32(0))}))
	if got.Result != v1.RunFailed || got.Attempts != 1 || got.Message != "no reply from a gateway: none is ready" {
		t.Errorf("The outcome is %+v", got)
	}
}

func TestEndlessReplyTimesOut(t *testing.T) {
	s := newSender(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	run := newRun(t, v1.TimeTriggerSpec{})
	run.Timeout = 70 * time.Millisecond
	if got := s.Send(t.Context(), run); got.Result != v1.RunTimedOut || got.Attempts != 1 || got.Message != "the reply did not end within 70ms" {
		t.Errorf("The outcome is %+v", got)
	}
}

func TestCutRunIsNotRetried(t *testing.T) {
	ctx, cut := context.WithCancel(t.Context())
	s := newSender(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cut()
		<-r.Context().Done()
	})
	s.backoff = time.Hour
	if got := s.Send(ctx, newRun(t, v1.TimeTriggerSpec{})); got.Attempts != 1 {
		t.Errorf("The outcome is %+v", got)
	}
}

func TestAttemptsShareATraceOnlyIfTracingIsOn(t *testing.T) {
	parents := make(chan string, 10)
	s := newSender(t, func(w http.ResponseWriter, r *http.Request) {
		parents <- r.Header.Get("Traceparent")
		w.WriteHeader(http.StatusInternalServerError)
	})
	run := newRun(t, v1.TimeTriggerSpec{Retries: new(int32(1))})
	s.Send(t.Context(), run)

	recorder := tracetest.NewSpanRecorder()
	s.tracer = sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test")
	s.Send(t.Context(), run)
	span := recorder.Ended()[0]
	parent := "00-" + span.SpanContext().TraceID().String() + "-" + span.SpanContext().SpanID().String() + "-01"
	want := []string{"", "", parent, parent, "Failed"}
	if diff := cmp.Diff(want, []string{<-parents, <-parents, <-parents, <-parents, span.Status().Description}); diff != "" {
		t.Errorf("Each attempt's traceparent, and the span's status (-want, +got):\n%s", diff)
	}
}

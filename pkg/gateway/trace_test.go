package gateway

import (
	"fmt"
	"net/http"
	"testing"

	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"stoke.dev/stoke/pkg/internal/storage/storagetest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

const (
	clientTrace, clientSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	clientParent            = "00-" + clientTrace + "-" + clientSpan + "-01"
)

// trace turns tracing on, and returns a function that waits for the spans.
func (f *fixture) trace() func(count int) []sdk.ReadOnlySpan {
	recorder := tracetest.NewSpanRecorder()
	f.observer.Tracer = sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test")
	return func(count int) []sdk.ReadOnlySpan {
		eventually(f.t, fmt.Sprint(count, " spans have ended"), func() bool { return len(recorder.Ended()) == count })
		return recorder.Ended()
	}
}

func echoTrace(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Header.Get("Traceparent"), " ", r.Header.Get("Tracestate"))
}

func attributesOf(span sdk.ReadOnlySpan) map[string]any {
	values := map[string]any{}
	for _, a := range span.Attributes() {
		values[string(a.Key)] = a.Value.AsInterface()
	}
	return values
}

func TestTraceHeadersPassUntouchedWithTracingOff(t *testing.T) {
	f := newFixture(t)
	f.expose(function("hello"), f.pod("pod", echoTrace))
	got, _ := f.dial().send("GET /", "Traceparent: "+clientParent, "Tracestate: not a list")
	testutil.Check(t, "What the function saw", ok(clientParent+" not a list"), got)
}

func TestTraceGoesOnThroughTheStore(t *testing.T) {
	f := withStore(newOffline(t, "gateway"), storagetest.Start(t, 1, nil))
	awaitSpans := f.trace()
	runs := f.serve(function("hello"), echoing)
	call := f.call("hello", "", "Traceparent: "+clientParent)
	accepting := awaitSpans(1)[0]
	f.dispatch()
	running := awaitSpans(2)[1]
	testutil.Check(t, "The parent of each span, and of the function's",
		[]string{clientSpan, accepting.SpanContext().SpanID().String(), "00-" + clientTrace + "-" + running.SpanContext().SpanID().String() + "-01"},
		[]string{accepting.Parent().SpanID().String(), running.Parent().SpanID().String(), receive(t, runs).Header.Get("Traceparent")})
	testutil.Check(t, "Their calls", []any{call.ID, call.ID}, []any{attributesOf(accepting)["stoke.call.id"], attributesOf(running)["stoke.call.id"]})
}

func TestTraceGoesOnThroughAColdStart(t *testing.T) {
	f, sks := newFixture(t), function("hello")
	awaitSpans := f.trace()
	f.set(sks)
	f.route(sks.Name, pathOnly("/hello/{name}"))
	request := f.request(http.MethodGet, "/hello/you?token=secret", nil)
	request.Header = http.Header{"Traceparent": {clientParent}, "Tracestate": {"vendor=1"}}
	cold := f.start(request)
	f.awaitQueued(sks, 1)
	f.set(sks, f.pod("pod", echoTrace))

	got, spans := receive(t, cold), awaitSpans(2)
	wait, served := spans[0], spans[1]
	testutil.Check(t, "Names", []string{"cold start", "GET /hello/{name}"}, []string{wait.Name(), served.Name()})
	testutil.Check(t, "The gateway's parent", clientSpan, served.Parent().SpanID().String())
	testutil.Check(t, "The wait's parent", served.SpanContext(), wait.Parent())
	testutil.Check(t, "What the function saw", ok(fmt.Sprintf("00-%s-%s-01 vendor=1", clientTrace, served.SpanContext().SpanID())), got)
	testutil.Check(t, "Attributes", map[string]any{
		"http.request.method": "GET", "http.response.status_code": int64(200), "http.route": "/hello/{name}",
		"url.scheme": "http", "url.path": "/hello/you", "server.address": "127.0.0.1",
		"k8s.namespace.name": namespace, "stoke.service.name": "hello",
	}, attributesOf(served))

	f.get("/hello/again")
	testutil.Check(t, "A warm call's only span", "GET /hello/{name}", awaitSpans(3)[2].Name())
}

func TestSpanOfAnOddRequest(t *testing.T) {
	f := newFixture(t)
	awaitSpans := f.trace()
	f.route("missing", pathOnly("/{any}"))
	f.dial().send("BREW /caf\xe9", "Traceparent: nonsense")
	span := awaitSpans(1)[0]
	testutil.Check(t, "Name", "HTTP /{any}", span.Name())
	testutil.Check(t, "Has a parent", false, span.Parent().IsValid())
	testutil.Check(t, "Status", codes.Error, span.Status().Code)
	testutil.Check[any](t, "Error", "target-missing", attributesOf(span)["error.type"])
	testutil.Check[any](t, "Path", "/caf\uFFFD", attributesOf(span)["url.path"])
}

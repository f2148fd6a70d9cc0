package delivery

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// newClient returns a Client whose gateways are a dead one and the handler.
func newClient(t *testing.T, handler http.HandlerFunc) *Client {
	live, dead := httptest.NewServer(handler), httptest.NewServer(nil)
	t.Cleanup(live.Close)
	dead.Close()
	return NewClient(func() []string { return []string{dead.Listener.Addr().String(), live.Listener.Addr().String()} })
}

func replying(status int, refusal, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set(stoke.ErrorHeader, refusal)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		w.Write([]byte(body))
	}
}

func TestAttempt(t *testing.T) {
	endless := func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}
	for _, test := range []struct {
		name    string
		edit    func(*Request)
		handler http.HandlerFunc
		want    Result
	}{
		{"success", nil, replying(201, "", "12345"), Result{Succeeded, "", Reply{StatusCode: 201}}},
		{"a failure", nil, replying(500, "", "key"), Result{Failed, "the target replied 500 Internal Server Error", Reply{StatusCode: 500}}},
		{"a redirect", nil, replying(307, "", ""), Result{Failed, "the target replied 307 Temporary Redirect", Reply{StatusCode: 307}}},
		{"a refusal", nil, replying(503, "overloaded", "Too many.\n"), Result{Refused, "overloaded: Too many.", Reply{StatusCode: 503}}},
		{"the gateway's timeout", nil, replying(504, "timeout", "Too slow."), Result{TimedOut, "timeout: Too slow.", Reply{StatusCode: 504}}},
		{"the attempt's timeout", func(r *Request) { r.Timeout = time.Millisecond }, endless, Result{TimedOut, "the reply did not end within 1ms", Reply{}}},
		{"a reply that breaks off", nil, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "10") },
			Result{BrokenOff, "the reply broke off: unexpected EOF", Reply{StatusCode: 200}}},
		{"no reply", nil, func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		},
			Result{NoReply, "no reply from a gateway: EOF", Reply{}}},
		{"a bad method", func(r *Request) { r.Method = "a b" }, endless, Result{Invalid, `net/http: invalid method "a b"`, Reply{}}},
	} {
		t.Run(test.name, func(t *testing.T) {
			request := &Request{Target: types.NamespacedName{Namespace: "ns", Name: "fn"}, Method: http.MethodPost, Path: "/", Timeout: time.Minute}
			if test.edit != nil {
				test.edit(request)
			}
			got := newClient(t, test.handler).Attempt(t.Context(), request)
			if diff := cmp.Diff(test.want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(Reply{}, "Header")); diff != "" {
				t.Error("Attempt() (-want, +got):", diff)
			}
		})
	}
}

func TestEveryAttemptSendsTheWholeRequest(t *testing.T) {
	client := newClient(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Seen", r.Method+" "+r.Host+r.RequestURI+" "+r.Header.Get("Order")+" "+string(body))
	})
	request := &Request{
		Target: types.NamespacedName{Namespace: "ns", Name: "fn"}, Method: http.MethodPut, Path: "/a%2Fb?c",
		Header: http.Header{"Order": {"7"}}, Body: []byte("body"), Timeout: time.Minute,
	}
	for range 2 {
		if got, want := client.Attempt(t.Context(), request).Reply.Header.Get("Seen"), "PUT fn.ns/a%2Fb?c 7 body"; got != want {
			t.Errorf("The gateway saw %q, want %q", got, want)
		}
	}
}

func TestTimeoutOutlastsBothOfTheGateways(t *testing.T) {
	limits := &v1.Limits{}
	limits.StartTimeout.Duration, limits.Timeout.Duration = time.Hour, time.Minute
	if got, want := TimeoutOf(limits), time.Hour+time.Minute+10*time.Second; got != want {
		t.Errorf("TimeoutOf() = %v, want %v", got, want)
	}
}

func TestRetriesEnd(t *testing.T) {
	p := RetryPolicy{Attempts: 3, Backoff: time.Second, MaxBackoff: time.Minute, IsRetryable: func(r Result) bool { return r.Outcome != Invalid }}
	for _, test := range []struct {
		attempts int32
		outcome  Outcome
		want     bool
	}{{1, Failed, true}, {2, Failed, true}, {3, Failed, false}, {1, Succeeded, false}, {1, Invalid, false}} {
		if _, got := p.Next(test.attempts, Result{Outcome: test.outcome}); got != test.want {
			t.Errorf("Next(%d, %s) = %t", test.attempts, test.outcome, got)
		}
	}
}

func TestDelayDoublesUpToItsLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		p := RetryPolicy{
			Attempts: 100, IsRetryable: func(Result) bool { return true },
			Backoff: time.Duration(random.Int64N(int64(time.Minute))), MaxBackoff: time.Duration(random.Int64N(int64(24 * time.Hour))),
		}
		for attempts, least := int32(1), min(p.Backoff, p.MaxBackoff); attempts < p.Attempts; attempts, least = attempts+1, min(2*least, p.MaxBackoff) {
			if got, _ := p.Next(attempts, Result{Outcome: Failed}); got < least || got > least+least/10 {
				t.Fatalf("The delay after %d attempts is %v, want %v and up to a tenth more", attempts, got, least)
			}
		}
	}
}

func TestPolicyOfARetryBlock(t *testing.T) {
	policy := PolicyOf(v1.RetrySpec{})
	replied := func(status int, retryAfter string) Result {
		return Result{Outcome: Failed, Reply: Reply{StatusCode: status, Header: http.Header{"Retry-After": {retryAfter}}}}
	}
	for name, test := range map[string]struct {
		last Result
		want time.Duration // 0 for no retry
	}{
		"a 500":                  {replied(500, ""), time.Second},
		"a 408":                  {replied(408, ""), time.Second},
		"a 429":                  {replied(429, "soon"), time.Second},
		"a 429 with seconds":     {replied(429, "600"), 10 * time.Minute},
		"a 429 with a past date": {replied(429, "Mon, 01 Jan 2001 00:00:00 GMT"), time.Second},
		"a 429 with a far date":  {replied(429, "Fri, 01 Jan 9999 00:00:00 GMT"), maxRetryAfter},
		"a 429 that overflows":   {replied(429, "99999999999999999999999"), maxRetryAfter},
		"a 400":                  {replied(400, "5"), 0},
		"a redirect":             {replied(302, ""), 0},
		"a timeout":              {Result{Outcome: TimedOut}, time.Second},
		"a 200 that broke off":   {Result{Outcome: BrokenOff, Reply: Reply{StatusCode: 200}}, time.Second},
		"a policy's refusal":     {Result{Outcome: Refused, Reply: Reply{StatusCode: 403}}, 0},
	} {
		if got, _ := policy.Next(1, test.last); got < test.want || got > test.want+test.want/10 {
			t.Errorf("After %s, the delay is %v, want %v and up to a tenth more", name, got, test.want)
		}
	}
	if got := PolicyOf(v1.RetrySpec{Backoff: "1h"}).MaxBackoff; got != time.Hour {
		t.Errorf("A long backoff is cut to %v", got)
	}
}

func TestInProcess(t *testing.T) {
	for name, test := range map[string]struct {
		handler InProcess
		want    Outcome
		body    string
	}{
		"a handler that writes nothing": {func(http.ResponseWriter, *http.Request) {}, Succeeded, ""},
		"a 1xx before the reply": {func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			http.Error(w, "no", http.StatusTeapot)
		}, Failed, "no\n"},
		"a bug in the handler": {func(http.ResponseWriter, *http.Request) { panic("bug") }, BrokenOff, ""},
		"a reply that is aborted": {func(w http.ResponseWriter, _ *http.Request) {
			w.Write([]byte("half"))
			panic(http.ErrAbortHandler)
		}, BrokenOff, "half"},
	} {
		var body []byte
		got := Attempt(test.handler, httptest.NewRequest(http.MethodGet, "/", nil), time.Minute, func(r io.Reader) { body, _ = io.ReadAll(r) })
		if got.Outcome != test.want || string(body) != test.body {
			t.Errorf("For %s, Attempt() = %v with %q, want %v with %q", name, got.Outcome, body, test.want, test.body)
		}
	}
}

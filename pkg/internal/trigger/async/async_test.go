package async

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
)

// The tests of package gateway run this package with a real store.

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func TestWhichHeadersAreCredentials(t *testing.T) {
	credentials := []string{
		"Apikey", "Authorization", "Cf-Access-Jwt-Assertion", "Cookie", "Ocp-Apim-Subscription-Key", "Private-Token", "X-Amz-Security-Token",
		"X-Api-Key", "X-Auth-User", "X-Csrftoken", "X-Gitlab-Token", "X-Webhook-Secret", "X_api_key",
	}
	others := []string{"Content-Type", "Idempotency-Key", "Stripe-Signature", "Traceparent", "X-Author", "X-Event-Key", "X-Hub-Signature-256", "X-Partition-Key"}
	header := http.Header{}
	for _, name := range slices.Concat(credentials, others) {
		header[name] = []string{"value"}
	}
	got := WithoutCredentials(callapi.Request{Header: header})
	testutil.Check(t, "What is removed", credentials, got.RemovedHeaders)
	testutil.Check(t, "Headers that are left, and those of the original", []int{len(others), len(others) + len(credentials)}, []int{len(got.Header), len(header)})
}

func TestEveryCallEndsWithinItsAttemptsAndItsAge(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		settings := SettingsOf(&v1.AsyncSpec{
			Retry:  v1.RetrySpec{Attempts: new(1 + random.Int32N(70)), Backoff: v1.Duration(time.Duration(1 + random.Int64N(int64(time.Minute))).String())},
			MaxAge: v1.Duration(time.Duration(random.Int64N(int64(5 * time.Hour))).String()),
		}, 0)
		call := newCall(callapi.Ref{}, callapi.Request{}, settings, now, time.Duration(random.IntN(2))*time.Hour)
		deadline := call.Due.Add(settings.MaxAge)
		for !call.State.HasEnded() {
			if call.Attempts++; call.Attempts > settings.Retry.Attempts || call.Due.After(deadline) {
				t.Fatalf("With %+v, there is the attempt %d at %v", settings, call.Attempts, call.Due)
			}
			call = afterAttempt(*call, delivery.Result{Outcome: delivery.NoReply}, nil, settings, call.Due)
		}
		if isEarly := call.Attempts < settings.Retry.Attempts; call.State != callapi.Failed || isEarly != strings.Contains(call.Error, "maxAge") {
			t.Fatalf("With %+v, the call ends as %+v", settings, call)
		}
	}
}

func TestEveryChainOfFollowUpsEnds(t *testing.T) {
	random, names := rand.New(rand.NewPCG(3, 4)), []string{"a", "b", "c"}
	for range 500 {
		settings := map[string]Settings{}
		for _, name := range names {
			settings[name] = Settings{OnSuccess: names[random.IntN(3)], OnFailure: names[random.IntN(3)]}
		}
		call := &callapi.Call{Ref: callapi.Ref{Function: "a"}}
		for length := 0; ; length++ {
			call = end(*call, []callapi.State{callapi.Succeeded, callapi.Failed}[random.IntN(2)], nil, settings[call.Function], now)
			if length > 2*len(names) || length == 0 && call.FollowUp == nil {
				t.Fatalf("With %v, the chain is %v", settings, call.Causes)
			}
			if call.FollowUp == nil {
				break
			}
			call = followUpOf(call, Settings{}, now)
		}
	}
}

func TestHowLongAnEndedCallIsKept(t *testing.T) {
	settings := Settings{KeepResults: time.Minute}
	kept := func(state callapi.State, fingerprint []byte) time.Duration {
		return end(callapi.Call{Accepted: now, Fingerprint: fingerprint}, state, nil, settings, now).KeepUntil.Sub(now)
	}
	testutil.Check(t, "A result, one with a key, and a dead letter", []time.Duration{time.Minute, 61 * time.Minute, 14 * 24 * time.Hour},
		[]time.Duration{kept(callapi.Succeeded, nil), kept(callapi.Succeeded, []byte{1}), kept(callapi.Failed, nil)})
}

func TestAnyChangeToALocationMakesItUnknown(t *testing.T) {
	locator, ref := NewLocator([]byte("secret")), callapi.Ref{Function: "payroll", ID: callapi.NewID()}
	location := locator.Location("site", "finance", ref)
	find := func(l *Locator, site, location string) (string, callapi.Ref, error) {
		return l.Find(site, httptest.NewRequest(http.MethodGet, location, nil))
	}
	if namespace, got, err := find(locator, "site", location); namespace != "finance" || got != ref || err != nil {
		t.Errorf("Find() = %v, %v, %v", namespace, got, err)
	}
	_, _, err := find(NewLocator([]byte("another")), "site", location)
	testutil.CheckError(t, err, errUnknownCall.Message)
	// The last character may have bits that encode nothing.
	for i := len(LocationPrefix); i < len(location)-1; i++ {
		changed := location[:i] + map[bool]string{true: "b", false: "a"}[location[i] == 'a'] + location[i+1:]
		_, _, err := find(locator, "site", changed)
		testutil.CheckError(t, err, errUnknownCall.Message)
	}
}

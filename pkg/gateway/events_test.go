package gateway

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/apis/stoke"
	"stoke.dev/stoke/pkg/gateway/internal/api"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/async"
	"stoke.dev/stoke/pkg/internal/trigger/delivery"
	"stoke.dev/stoke/pkg/internal/trigger/eventapi"
	"stoke.dev/stoke/pkg/internal/trust/identity"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// consumerOf returns a client of the fixture's API.
func (f *asyncFixture) consumerOf(holder ticket.Ticket) *eventapi.Client {
	key := ticket.Key("key")
	server := f.server(testutil.Must(api.NewHandler(api.Options{
		Tickets: key, CacheDir: f.t.TempDir(), Calls: f.backlog, ServeEvent: f.eventHandler(), Logger: zap.NewNop().Sugar(), ExplainOutage: func(context.Context) string { return "" },
	})))
	own := testutil.Must(identity.New(gatewaySeed))
	server.TLS = own.ServerTLS()
	server.StartTLS()
	return &eventapi.Client{Transport: eventapi.NewTransport(own.Public), URL: server.URL, Ticket: testutil.Must(key.Sign(holder))}
}

var consumerTicket = ticket.Ticket{Namespace: team.Name, NamespaceUID: team.UID, Scope: ticket.ScopeEvents}

func sendEvent(t *testing.T, client *eventapi.Client, function string) delivery.Result {
	header := http.Header{"Ce-Id": {"1"}, stoke.AttemptHeader: {"2"}, stoke.EscapedHeadersHeader: {"a=b"}, stoke.AsyncHeader: {"true"}}
	return client.Attempt(t.Context(), &delivery.Request{
		Target: types.NamespacedName{Name: function}, Path: "/a%2Fb?c=d", Header: header, Body: []byte("order"), Timeout: time.Minute,
	}, nil)
}

func TestAnEventReachesItsFunctionAndNoOther(t *testing.T) {
	f := newAsyncFixture(t)
	runs := f.serve(function("hook"), echoing)
	client := f.consumerOf(consumerTicket)
	testutil.Check(t, "The outcome", delivery.Succeeded, sendEvent(t, client, "hook").Outcome)
	got := receive(t, runs)
	testutil.Check(t, "The request", []string{"hook." + namespace, "/a%2Fb?c=d", "order", "1", "2", "a=b", "", ""}, []string{
		got.Host, got.RequestURI, got.body, got.Header.Get("Ce-Id"), got.Header.Get(stoke.AttemptHeader), got.Header.Get(stoke.EscapedHeadersHeader),
		got.Header.Get(ticket.Header), got.Header.Get(eventapi.URIHeader),
	})

	stranger := f.consumerOf(ticket.Ticket{Namespace: "other", NamespaceUID: "other-uid", Scope: ticket.ScopeEvents})
	unreachable := &eventapi.Client{Transport: eventapi.NewTransport("another key"), URL: client.URL}
	for name, result := range map[string]delivery.Result{
		"a missing function":            sendEvent(t, client, "missing"),
		"another namespace":             sendEvent(t, stranger, "hook."+namespace),
		"an earlier namespace's ticket": sendEvent(t, f.consumerOf(ticket.Ticket{Namespace: team.Name, NamespaceUID: "old", Scope: ticket.ScopeEvents}), "hook"),
		"an agent's ticket":             sendEvent(t, f.consumerOf(ticket.Ticket{Namespace: team.Name, NamespaceUID: team.UID, FunctionUID: "f"}), "hook"),
		"no gateway":                    sendEvent(t, unreachable, "hook"),
	} {
		if !result.WasNotCalled() || len(runs) > 0 {
			t.Errorf("With %s the result is %+v, want one that uses up no attempt", name, result)
		}
	}
}

func TestAnEventsDeadLetterCanBeRetried(t *testing.T) {
	f := newAsyncFixture(t)
	runs, client, body := f.serve(function("hook"), failing(http.StatusOK)), f.consumerOf(consumerTicket), strings.Repeat("\n0123456", 1<<20)
	letter := &eventapi.DeadLetter{Ref: callapi.Ref{Function: "hook", ID: callapi.NewID()}, Trigger: "orders", URI: "/in?a=b", Header: http.Header{"Ce-Id": {"1"}}, Attempts: 5, Cause: "why"}
	for range 2 {
		testutil.CheckError(t, client.AddDeadLetter(t.Context(), letter, []byte(body)), "")
	}
	f.awaitCounts("hook", callapi.Counts{Failed: 1})
	stored := testutil.Must(async.Retry(t.Context(), f.calls, letter.Ref, nil, async.SettingsOf(nil, 0)))
	got := receive(t, runs)
	testutil.Check(t, "The call", []string{"orders", "why", "/in?a=b", "1", letter.ID + "/6", "true"},
		[]string{stored.EventTrigger, stored.Error, got.RequestURI, got.Header.Get("Ce-Id"), got.attempt(), fmt.Sprint(got.body == body)})

	f.nats.Configure(func(s *config.StoreSettings) { s.CallBytes = 1 })
	letter.ID = callapi.NewID()
	testutil.CheckError(t, client.AddDeadLetter(t.Context(), letter, []byte("more")), "call-bytes")
}

func TestCheckpoints(t *testing.T) {
	f := newAsyncFixture(t)
	client, stranger := f.consumerOf(consumerTicket), f.consumerOf(ticket.Ticket{Namespace: "other", NamespaceUID: "other-uid", Scope: ticket.ScopeEvents})
	for _, data := range []string{"first", "second"} {
		testutil.CheckError(t, client.SaveCheckpoint(t.Context(), "watch_1", []byte(data)), "")
	}
	testutil.Check(t, "The checkpoint", "second", string(testutil.Must(client.LoadCheckpoint(t.Context(), "watch_1"))))
	testutil.Check(t, "Another namespace's", "", string(testutil.Must(stranger.LoadCheckpoint(t.Context(), "watch_1"))))
	testutil.CheckError(t, client.SaveCheckpoint(t.Context(), "Queued.x", nil), "400")
}

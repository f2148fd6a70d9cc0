package api

import (
	"context"
	"net/http"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/callapi"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/async"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
)

// storedCalls implements Calls for functions that do not exist.
type storedCalls struct{ store *storage.Store }

func (s storedCalls) In(namespace storage.Namespace) storage.CallView {
	return storage.CallView{Calls: s.store.Calls(namespace), HasPods: func(string) bool { return false }}
}

func (storedCalls) IsCurrent(storage.Namespace) bool { return true }

func (storedCalls) SettingsOf(types.NamespacedName) async.Settings { return async.SettingsOf(nil, 0) }

func (f *fixture) callClient(holder ticket.Ticket) *callapi.Client {
	holder.NamespaceUID, holder.Challenge, holder.Expires = holder.Namespace+"-uid", ticket.Challenge("s"), time.Now().Add(time.Hour)
	signed := ticket.WithSecret(testutil.Must(key.Sign(holder)), "s")
	return &callapi.Client{Transport: f.server.Client().Transport, URL: f.server.URL, Ticket: func(context.Context) (string, error) { return signed, nil }}
}

func (f *fixture) storeCall(state callapi.State) callapi.Ref {
	call := &callapi.Call{
		Ref: callapi.Ref{Function: "shop", ID: callapi.NewID()}, State: state, KeepUntil: time.Now().Add(time.Hour),
		Request: callapi.Request{URI: "/a?token=secret", Header: http.Header{"Authorization": {"secret"}, "Accept": {"*/*"}}, Body: callapi.Body{Size: 4, Inline: []byte("<a>\xff")}},
	}
	testutil.CheckError(f, f.nats.Store("ours").Calls(storage.Namespace{Name: "team", UID: "team-uid"}).Create(f.Context(), call), "")
	return call.Ref
}

func TestManagingCalls(t *testing.T) {
	f := newFixture(t)
	ctx, user := t.Context(), f.callClient(ticket.Ticket{Namespace: "team"})
	queued, dead := f.storeCall(callapi.Queued), f.storeCall(callapi.Failed)

	listed := testutil.Must(user.List(ctx, "shop", callapi.Query{State: callapi.Queued, Limit: 9}))
	testutil.Check(t, "What is listed", callapi.Request{URI: "/a", Body: callapi.Body{Size: 4}}, listed[0].Request)
	testutil.Check(t, "What is shown", callapi.Request{URI: "/a?token=secret", Header: http.Header{"Accept": {"*/*"}}, RemovedHeaders: []string{"Authorization"}, Body: callapi.Body{Size: 4}},
		testutil.Must(user.Get(ctx, queued)).Request)
	testutil.Check(t, "The body", "<a>\xff", string(testutil.Must(user.RequestBody(ctx, queued))))

	_, err := user.Retry(ctx, queued, nil)
	testutil.CheckError(t, err, callapi.ErrWrongState.Error())
	_, err = user.Retry(ctx, dead, http.Header{"A": {"b\r\nC: d"}})
	testutil.CheckError(t, err, "not valid HTTP")
	testutil.Check(t, "A retry", callapi.Queued, testutil.Must(user.Retry(ctx, dead, nil)).State)
	testutil.Check(t, "A cancel", callapi.Cancelled, testutil.Must(user.Cancel(ctx, queued)).State)

	testutil.CheckError(t, user.Purge(ctx, "shop", []callapi.State{"*"}), "only calls that are stored in a state")
	testutil.CheckError(t, user.Purge(ctx, "shop", []callapi.State{callapi.Cancelled}), "")
	_, err = user.Get(ctx, queued)
	testutil.CheckError(t, err, callapi.ErrNotFound.Error())
	testutil.Check(t, "The backlog", int64(1), testutil.Must(f.callClient(ticket.Ticket{Namespace: "team", Scope: ticket.ScopeUsage}).Counts(ctx))["shop"].Backlog())
}

func TestOnlyAUserWhoMayWriteFunctionsThereReadsACall(t *testing.T) {
	f := newFixture(t)
	ref := f.storeCall(callapi.Failed)
	for want, holder := range map[string]ticket.Ticket{
		callapi.ErrNotFound.Error(): {Namespace: "other"},
		"an agent's ticket":         {Namespace: "team", FunctionUID: "shop-uid"},
		"does not allow that":       {Namespace: "team", Scope: ticket.ScopeUsage},
	} {
		_, err := f.callClient(holder).RequestBody(t.Context(), ref)
		testutil.CheckError(t, err, want)
	}
}

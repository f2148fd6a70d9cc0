package api

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/pod/codeapi"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trust/ticket"
	"stoke.dev/stoke/pkg/internal/trust/tunnel"
)

func readersTicket(namespace string) string {
	return ticket.WithSecret(testutil.Must(key.Sign(ticket.Ticket{
		Namespace: namespace, NamespaceUID: namespace + "-uid", Scope: ticket.ScopeLogs, Challenge: ticket.Challenge("s"), Expires: time.Now().Add(time.Hour),
	})), "s")
}

func (f *fixture) readLogs(signed, function string) (batches []logapi.Batch, err error) {
	client := &logapi.Client{Transport: f.server.Client().Transport, URL: f.server.URL, Ticket: signed}
	err = client.Read(f.Context(), logapi.Query{Function: function}, func(batch logapi.Batch) { batches = append(batches, batch) })
	return batches, err
}

func TestWhoMayReadLogs(t *testing.T) {
	f := newFixture(t)
	stored := logapi.Batch{
		Source: logapi.Source{Function: "shop", Revision: "shop-1", Pod: "a", PodUID: "a-uid"},
		Lines:  []podlog.Line{{Time: time.Unix(1, 1).UTC(), Text: "<a href=\"/\">\x00\x1b\r"}},
	}
	testutil.Must(testutil.Must(f.nats.Store("ours").NewLogWriter(storage.Namespace{Name: "team", UID: "team-uid"}, stored.Source)).Append(t.Context(), stored.Lines))

	for name, test := range map[string]struct {
		ticket, function string
		want             []logapi.Batch
		wantErr          string
	}{
		"a reader":                   {ticket: readersTicket("team"), function: "shop", want: []logapi.Batch{stored}},
		"another namespace's reader": {ticket: readersTicket("other"), function: "shop"},
		"a wildcard":                 {ticket: readersTicket("team"), function: "*", wantErr: "not the name of a function"},
		"a query that is too long":   {ticket: readersTicket("team"), function: strings.Repeat("a", maxQueryBytes), wantErr: "the query cannot be read"},
		"a writer of Functions":      {ticket: f.client("team", "").Ticket, function: "shop", wantErr: "does not allow that"},
		"an agent":                   {ticket: f.client("team", "a").Ticket, function: "shop", wantErr: "does not allow that"},
		"no ticket":                  {function: "shop", wantErr: "the ticket is missing"},
	} {
		got, err := f.readLogs(test.ticket, test.function)
		testutil.CheckError(t, err, test.wantErr)
		testutil.Check(t, name, test.want, got)
	}

	f.nats.Configure(func(s *config.StoreSettings) { s.URL = "nats://127.0.0.1:1" })
	_, err := f.readLogs(readersTicket("team"), "shop")
	testutil.CheckError(t, err, "the store cannot be reached: it has no volume")
}

func TestAReaderOfLogsGetsNoCodeAndNoCalls(t *testing.T) {
	f := newFixture(t)
	reader := f.client("team", "")
	f.expect("The writer's upload", nil, f.put(reader, digest, content))
	reader.Ticket = readersTicket("team")
	f.expect("An upload", codeapi.ErrRefused, f.put(reader, digest, content))
	f.expect("A download", codeapi.ErrRefused, f.get(reader, digest))
	f.expect("Keeping code", codeapi.ErrRefused, reader.Keep(t.Context(), digest))
	for _, path := range []string{tunnel.PathByName, tunnel.PathByRoute} {
		request := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, f.server.URL+path, nil))
		request.Header.Set(ticket.Header, reader.Ticket)
		response, err := f.server.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		testutil.Check(t, path, http.StatusForbidden, response.StatusCode)
	}
}

func TestAGatewayRunsOnlySoManySearches(t *testing.T) {
	handler := newLogHandler(Options{Store: newFixture(t).nats.Store("ours")}, nil)
	search := func(ctx context.Context) string {
		reply := httptest.NewRecorder()
		query := testutil.Must(json.Marshal(logapi.Query{Function: "shop"}))
		handler.read(reply, httptest.NewRequestWithContext(ctx, http.MethodPost, logapi.Path, bytes.NewReader(query)), ticket.Ticket{Namespace: "team", NamespaceUID: "team-uid"})
		return reply.Header().Get("Content-Type")
	}
	testutil.CheckError(t, handler.allReads.Acquire(t.Context(), logReads), "")
	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	testutil.Check(t, "The reply while other namespaces have every place", "", search(impatient))
	handler.allReads.Release(1)
	testutil.Check(t, "The reply once a place is free", "application/x-ndjson", search(t.Context()))
	testutil.Check(t, "Whether the place is free again", true, handler.allReads.TryAcquire(1))
}

package gateway

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/scaling/demand"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// elapse moves a bubble's clock.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// reports starts the gateway's reports, and returns a function that takes those sent since its last call.
func (f *fixture) reports() func() []demand.Report {
	sent := make(chan demand.Report, 1000)
	go f.tally.Report(f.t.Context(), f.trials.Snapshot, func(r demand.Report) { sent <- r })
	return func() (reports []demand.Report) {
		for synctest.Wait(); len(sent) > 0; {
			reports = append(reports, <-sent)
		}
		return reports
	}
}

func (f *fixture) callOffline(ctx context.Context) {
	go f.publicHandler()(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
}

func last(reports []demand.Report) (report demand.Report) {
	if len(reports) > 0 {
		report = reports[len(reports)-1]
	}
	return report
}

func TestDemandReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, sks := newOffline(t, "gateway"), function("fn")
		f.expose(sks)
		f.set(function("idle"))
		reports, idle := f.reports(), demand.Report{Gateway: "gateway"}
		counting := func(requests int32, starved bool) demand.Report {
			return demand.Report{Gateway: "gateway", Counts: []demand.Count{{Service: index.KeyOf(sks), UID: sks.UID, Requests: requests, Starved: starved}}}
		}

		elapse(2 * demand.Interval)
		testutil.Check(t, "With no requests", []demand.Report{idle, idle}, reports())

		ctx, leave := context.WithCancel(t.Context())
		for n := range int32(3) {
			f.callOffline(ctx)
			testutil.Check(t, "At once, on a new peak", counting(n+1, true), last(reports()))
		}
		elapse(10 * demand.Interval)
		testutil.Check(t, "While they wait", counting(3, true), last(reports()))

		leave()
		elapse(demand.Interval)
		testutil.Check(t, "Just after the peak", counting(3, false), last(reports()))
		elapse(2 * demand.Interval)
		testutil.Check(t, "Later", idle, last(reports()))

		f.callOffline(t.Context())
		testutil.Check(t, "At once, from idle again", counting(1, true), last(reports()))
	})
}

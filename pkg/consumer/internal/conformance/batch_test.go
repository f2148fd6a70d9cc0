//go:build unix

package conformance

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

// These tests are of what no source affects, so they run against only one.

func batches(t *testing.T, b *broker) {
	tr := b.newTrigger(t)
	tr.sub.Spec.Batch, tr.sub.Spec.MaxInFlight = v1.BatchSpec{Size: new(int32(4)), Window: "2s"}, new(int32(1))
	var calls [][]string
	isFirst := true
	f := newFunction(t, func(call received, _ http.Header) (int, string) {
		var events []struct{ ID, Data string }
		testutil.Must(0, json.Unmarshal([]byte(call.body), &events))
		bodies, failed := []string{}, []string{}
		for _, e := range events {
			if bodies = append(bodies, e.Data); e.Data == "a1" && isFirst {
				isFirst, failed = false, append(failed, e.ID)
			}
		}
		if calls = append(calls, bodies); slices.Contains(bodies, "poison") {
			return http.StatusBadRequest, ""
		}
		return http.StatusOK, string(testutil.Must(json.Marshal(map[string]any{"failed": failed})))
	})
	c := tr.start(f).awaitReady()
	tr.send(message{key: "a", body: "a0"}, message{key: "a", body: "a1"}, message{key: "a", body: "a2"}, message{key: "b", body: "b0"})
	f.awaitCalls(t, 2)
	tr.send(message{key: "c", body: "c0"}, message{key: "c", body: "poison"}, message{key: "c", body: "c2"})
	c.awaitReport("seven events to finish", func(r *subscription.Report) bool { return r.Delivered == 6 && r.DeadLetters == 1 }).stop()

	f.mu.Lock()
	defer f.mu.Unlock()
	testutil.Check(t, "The calls", [][]string{{"a0", "a1", "a2", "b0"}, {"a1", "a2"}, {"c0", "poison", "c2"}, {"c0"}, {"poison"}, {"c2"}}, calls)
	for body := range f.deadLetters {
		if !strings.HasPrefix(body, "[{") || !strings.Contains(body, `"data":"poison"`) {
			t.Errorf("The dead letter is %s, want a batch of one", body)
		}
	}
}

func filter(t *testing.T, b *broker) {
	tr, f := b.newTrigger(t), newFunction(t, nil)
	tr.sub.Spec.Filter = `data.total > 100 && headers[?"tenant"].orValue("") != "test" && key.endsWith(".k")`
	tr.send(message{key: "k", body: `{"total": 5}`}, message{key: "k", body: `{"total": 500.5}`}, message{key: "k", body: `{"other": 1}`},
		message{key: "k", body: `{"total": 501}`, headers: map[string]string{"Tenant": "test"}})
	c := tr.start(f).awaitDone()
	c.stop()
	testutil.Check(t, "The calls", map[string]int{`{"total": 500.5}`: 1}, f.counts())
	testutil.Check(t, "The filtered events", int64(2), c.report.Load().Filtered)
	testutil.CheckError(t, errors.New(f.deadLetters[`{"other": 1}`]), `the filter failed: the event has no "total"`)
}

package consumer

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"stoke.dev/stoke/pkg/consumer/internal/pump"
	"stoke.dev/stoke/pkg/internal/testutil"
	"stoke.dev/stoke/pkg/internal/trigger/subscription"
)

// TestCommands checks that a trigger's next version starts only after the last has stopped, and that no other trigger notices.
func TestCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running sync.Map
		drained := make(chan struct{})
		all := newTriggers(slog.New(slog.DiscardHandler), func(ctx context.Context, sub *subscription.Subscription, _ *pump.Reporter) {
			running.Store(sub.Version, true)
			defer running.Delete(sub.Version)
			if <-ctx.Done(); sub.Version == "a1" {
				<-drained
			}
		})
		near, far := net.Pipe()
		go converse(far, all)
		var first subscription.Reports
		testutil.CheckError(t, json.NewDecoder(near).Decode(&first), "")
		testutil.Check(t, "The first reports", subscription.Reports{}, first)
		expect := func(name, version string, want ...string) {
			t.Helper()
			command := subscription.Command{Name: name}
			if version != "" {
				command.Subscription = &subscription.Subscription{Version: version}
			}
			testutil.CheckError(t, json.NewEncoder(near).Encode(command), "")
			synctest.Wait()
			var got []string
			running.Range(func(version, _ any) bool { got = append(got, version.(string)); return true })
			testutil.Check(t, "The versions that run", want, slices.Sorted(slices.Values(got)))
		}
		expect("a", "a1", "a1")
		expect("a", "a2", "a1")
		expect("b", "b1", "a1", "b1")
		close(drained)
		expect("b", "b1", "a2", "b1")
		expect("a", "", "b1")
		var last subscription.Reports
		testutil.CheckError(t, json.NewDecoder(near).Decode(&last), "")
		testutil.Check(t, "The last reports", subscription.Reports{"a": nil}, last)

		all.shutDown()
		expect("c", "c1")
		near.Close()
	})
}

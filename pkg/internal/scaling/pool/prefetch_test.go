package pool

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/executor"
	"stoke.dev/stoke/pkg/internal/function/plan"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/function/version"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/pod/claim"
)

func (a *fakeAgent) Prefetch(_ context.Context, request *claim.Prefetch) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.prefetched = nil
	for _, c := range request.Candidates {
		a.prefetched = append(a.prefetched, c.Download.Stored)
	}
	return nil
}

// storedSpec returns the spec of a function with stored code. The code's digest is the function's name.
func storedSpec(t *testing.T, name string, isProven bool) *Spec {
	fn := &v1.Function{ObjectMeta: meta(name)}
	snapshot := &version.Snapshot{Name: name, Spec: v1.FunctionSpec{Source: v1.Source{Stored: &v1.StoredSource{Digest: name}}}}
	resolved, err := version.Resolve(t.Context(), nil, nil, fn, snapshot, "")
	if err != nil {
		t.Fatal(err)
	}
	if isProven {
		fn.Status.ProvenRevision = name
	}
	return &Spec{Track: track.Main(fn), Facts: plan.Facts{Status: &fn.Status, Limits: &v1.Limits{InitialPods: 1}, Latest: &executor.Runnable{Version: resolved, Environment: environment}}}
}

func TestEmptyPodsHearOfTheCodeThatWasLastUsed(t *testing.T) {
	withCluster(t, 1, func(t *testing.T, c *cluster, r *replica) {
		expect := func(after time.Duration, want ...string) {
			t.Helper()
			time.Sleep(after)
			c.settle()
			for _, agent := range c.agents {
				if diff := cmp.Diff(want, agent.prefetched); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			}
		}
		use := func(name string) {
			r.noteUse(r.Set(storedSpec(t, name, true)))
			r.Set(storedSpec(t, name, true))
		}
		r.Set(storedSpec(t, "unproven", false))
		use("a")
		expect(prefetchDelay, "a")
		use("b")
		expect(prefetchDelay, "b", "a")
		use("a")
		expect(prefetchDelay, "a", "b")
		r.Release(index.KeyOf(storedSpec(t, "a", true).Track.Function))
		expect(checkInterval, "b")
		r.Release(index.KeyOf(storedSpec(t, "b", true).Track.Function))
		expect(checkInterval)
	})
}

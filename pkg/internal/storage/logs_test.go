package storage_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/podlog"
	"stoke.dev/stoke/pkg/internal/storage"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/storage/storagetest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

var epoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// linesAt returns lines whose text is their second.
func linesAt(seconds ...int) (lines []podlog.Line) {
	for _, n := range seconds {
		lines = append(lines, podlog.Line{Time: second(n), Text: fmt.Sprint(n)})
	}
	return lines
}

func sourceOf(function, pod string) logapi.Source {
	return logapi.Source{Function: function, Revision: "revision-of-" + pod, Pod: pod, PodUID: pod + "-uid"}
}

func (f *fixture) writer(namespace storage.Namespace, function, pod string) *storage.LogWriter {
	return testutil.Must(f.store.NewLogWriter(namespace, sourceOf(function, pod)))
}

func (f *fixture) append(w *storage.LogWriter, lines ...podlog.Line) (bytes int64) {
	f.Helper()
	f.expect(nil, func() (err error) { bytes, err = w.Append(f.Context(), lines); return err })
	return bytes
}

func (f *fixture) batches(namespace storage.Namespace, query logapi.Query) (batches []logapi.Batch) {
	f.Helper()
	f.expect(nil, func() error {
		batches = nil
		return f.store.ReadLogs(f.Context(), namespace, query, func(b logapi.Batch) error { batches = append(batches, b); return nil })
	})
	return batches
}

func (f *fixture) lines(namespace storage.Namespace, query logapi.Query) (lines []podlog.Line) {
	f.Helper()
	for _, batch := range f.batches(namespace, query) {
		lines = append(lines, batch.Lines...)
	}
	return lines
}

func TestNoLineIsStoredTwice(t *testing.T) {
	for _, servers := range []int{1, 3} {
		t.Run(fmt.Sprint(servers, " servers"), func(t *testing.T) {
			f := newFixture(t, servers, nil)
			old, next := f.writer(team, "shop", "a"), f.writer(team, "shop", "a")
			f.append(old, linesAt(1, 2)...)
			testutil.Check(t, "Position()", second(2), testutil.Must(next.Position(t.Context())))
			f.append(old, linesAt(3)...)
			if servers > 1 {
				f.Servers[0].Shutdown()
			}
			f.append(next, linesAt(3, 4, 5)...)
			f.append(old, linesAt(4)...)
			f.append(old, linesAt(5, 6)...)
			testutil.Check(t, "Lines", linesAt(1, 2, 3, 4, 5, 6), f.lines(team, logapi.Query{Function: "shop"}))
		})
	}
}

func TestWritingGoesOnAfterThePodsLinesWereRemoved(t *testing.T) {
	f := newFixture(t, 1, nil)
	w := f.writer(team, "shop", "a")
	f.append(w, linesAt(1)...)
	f.must(f.store.TrimLogs(t.Context(), team, 100))
	f.append(w, linesAt(1, 2)...)
	testutil.Check(t, "After a trim", linesAt(2), f.lines(team, logapi.Query{Function: "shop"}))
	f.must(f.store.DeleteLogs(t.Context(), team))
	f.append(w, linesAt(3)...)
	testutil.Check(t, "After a deletion", linesAt(3), f.lines(team, logapi.Query{Function: "shop"}))
}

func TestLogsOfOthersAreOutOfReach(t *testing.T) {
	f := newFixture(t, 1, nil)
	f.append(f.writer(team, "shop", "a"), linesAt(1)...)
	testutil.Check(t, "Another function's", nil, f.lines(team, logapi.Query{Function: "wiki"}))
	testutil.Check(t, "Another namespace's", nil, f.lines(other, logapi.Query{Function: "shop"}))
	testutil.Check(t, "A later namespace of that name", nil, f.lines(storage.Namespace{Name: team.Name, UID: "new"}, logapi.Query{Function: "shop"}))
	for _, name := range []string{"", "*", ">", "a.b", "a b", "shop\r\n"} {
		_, writeErr := f.store.NewLogWriter(team, sourceOf(name, "a"))
		if err := f.store.ReadLogs(t.Context(), team, logapi.Query{Function: name}, nil); !errors.Is(err, storage.ErrBadName) || !errors.Is(writeErr, storage.ErrBadName) {
			t.Errorf("The function %q got %v and %v, want both refused", name, err, writeErr)
		}
	}
}

func TestQueriesAgreeWithAFilterOfAllLines(t *testing.T) {
	f, random := newFixture(t, 1, nil), rand.New(rand.NewPCG(1, 2))
	pods := []string{"a", "b", "c"}
	writers, waiting, podAt := map[string]*storage.LogWriter{}, map[string][]int{}, map[int]string{}
	for _, pod := range pods {
		writers[pod] = f.writer(team, "shop", pod)
	}
	// There are more messages than one fetch takes, and those of the pod c are long and late.
	const count = 4000
	for n := range count {
		pod := pods[random.IntN(len(pods))]
		if podAt[n], waiting[pod] = pod, append(waiting[pod], n); random.IntN(map[string]int{"a": 1, "b": 3, "c": 100}[pod]) == 0 {
			f.append(writers[pod], linesAt(waiting[pod]...)...)
			waiting[pod] = nil
		}
	}
	for _, pod := range pods {
		f.append(writers[pod], linesAt(waiting[pod]...)...)
	}
	for range 40 {
		query := logapi.Query{Function: "shop", Tail: random.IntN(3) * random.IntN(300), Pod: []string{"", "", "a", "c"}[random.IntN(4)]}
		if random.IntN(4) == 0 {
			query.Revision = "revision-of-c"
		}
		if random.IntN(2) == 0 {
			query.Since = second(random.IntN(count))
		}
		if random.IntN(2) == 0 {
			query.Until = second(random.IntN(count))
		}
		var want []podlog.Line
		for n := range count {
			isWanted := (query.Pod == "" || query.Pod == podAt[n]) && (query.Revision == "" || podAt[n] == "c")
			if isWanted && !second(n).Before(query.Since) && (query.Until.IsZero() || !second(n).After(query.Until)) {
				want = append(want, linesAt(n)...)
			}
		}
		got := f.lines(team, query)
		slices.SortFunc(got, func(a, b podlog.Line) int { return a.Time.Compare(b.Time) })
		if query.Tail > 0 {
			if len(got) < min(query.Tail, len(want)) || len(got) > 3*query.Tail+1000 {
				t.Fatalf("%+v got %d of %d lines", query, len(got), len(want))
			}
			want = want[max(len(want)-len(got), 0):]
		}
		if !slices.Equal(want, got) {
			t.Fatalf("%+v got %d lines, which differ from the %d that it should", query, len(got), len(want))
		}
	}
}

func TestRecentLinesAreFoundFromANodeWhoseClockIsAhead(t *testing.T) {
	f := newFixture(t, 1, nil)
	line := podlog.Line{Time: time.Now().Add(5 * time.Minute).UTC().Round(0), Text: "early"}
	f.append(f.writer(team, "shop", "a"), line)
	testutil.Check(t, "Since its time", []podlog.Line{line}, f.lines(team, logapi.Query{Function: "shop", Since: line.Time}))
	for _, since := range []time.Time{line.Time.Add(time.Hour), line.Time.AddDate(1000, 0, 0)} {
		testutil.Check(t, "Since later", nil, f.lines(team, logapi.Query{Function: "shop", Since: since}))
	}
}

func TestATailReachesBackAsFarAsItMust(t *testing.T) {
	f := newFixture(t, 1, nil)
	w := f.writer(team, "shop", "a")
	var lines []podlog.Line
	for _, age := range []time.Duration{48 * time.Hour, 2 * time.Hour, time.Hour, 2 * time.Minute, time.Minute} {
		lines = append(lines, podlog.Line{Time: time.Now().Add(-age).UTC(), Text: age.String()})
		f.append(w, lines[len(lines)-1])
	}
	for tail := 1; tail <= len(lines)+1; tail++ {
		testutil.Check(t, fmt.Sprint("A tail of ", tail), lines[max(len(lines)-tail, 0):], f.lines(team, logapi.Query{Function: "shop", Tail: tail}))
	}
}

func TestAReadThatLosesTheStoreFails(t *testing.T) {
	f := newFixture(t, 1, nil)
	w := f.writer(team, "shop", "a")
	for n := range 100 {
		f.append(w, linesAt(n)...)
	}
	err := f.store.ReadLogs(t.Context(), team, logapi.Query{Function: "shop"}, func(logapi.Batch) error { f.Servers[0].Shutdown(); return nil })
	if err == nil {
		t.Error("Part of the lines passed for all of them")
	}
}

func TestTrimTakesFromTheLargest(t *testing.T) {
	const limit = 1 << 20
	f := newFixture(t, 1, nil)
	f.append(f.writer(team, "quiet", "q"), linesAt(0)...)
	noisy := []*storage.LogWriter{f.writer(team, "noisy", "a"), f.writer(team, "noisy", "b")}
	var written int64
	for n := 1; n <= 500; n++ {
		if written += f.append(noisy[n%2], podlog.Line{Time: second(n), Text: strings.Repeat("x", 10_000)}); written >= storage.LogTrimInterval(limit)-11_000 {
			if size := testutil.Must(f.store.LogOwners(t.Context()))[0].Bytes; size > limit {
				t.Fatalf("The logs take %d bytes", size)
			}
			f.must(f.store.TrimLogs(t.Context(), team, limit))
			written = 0
		}
	}
	testutil.Check(t, "The quiet function's lines", linesAt(0), f.lines(team, logapi.Query{Function: "quiet"}))
	kept := f.lines(team, logapi.Query{Function: "noisy"})
	if len(kept) < 80 || !kept[0].Time.Equal(second(501-len(kept))) {
		t.Errorf("The noisy function has %d lines from %v, want at least its newest 80", len(kept), kept[0].Time)
	}
}

func TestFairShare(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		sizes, total := make([]int64, random.IntN(8)), random.Int64N(300)
		for i := range sizes {
			sizes[i] = random.Int64N(100)
		}
		capped := func(share int64) (sum int64) {
			for _, size := range sizes {
				sum += min(size, share)
			}
			return sum
		}
		if share := storage.FairShare(sizes, total); capped(share) > total || share != math.MaxInt64 && capped(share+1) <= total {
			t.Fatalf("FairShare(%v, %d) = %d", sizes, total, share)
		}
	}
}

func TestAShorterRetentionAppliesToWhatIsStored(t *testing.T) {
	f := newFixture(t, 1, nil)
	f.append(f.writer(team, "shop", "a"), linesAt(1)...)
	f.Configure(func(s *config.StoreSettings) { s.LogRetention = time.Second })
	f.must(f.store.TrimLogs(t.Context(), team, math.MaxInt64))
	storagetest.Eventually(t, "the line to expire", func() error {
		if lines := f.lines(team, logapi.Query{Function: "shop"}); lines != nil {
			return fmt.Errorf("%v", lines)
		}
		return nil
	})
}

func TestTheLargestBatchFitsTheDocumentedMessageSize(t *testing.T) {
	f := newFixture(t, 1, func(o *server.Options) { o.MaxPayload, o.JetStreamMaxStore = 512<<10, 600<<10 })
	w, line := f.writer(team, "shop", "a"), podlog.Line{Time: second(1), Text: strings.Repeat("x", storage.MaxLogBatchBytes)}
	f.append(w, line)
	f.expect(storage.ErrFull, func() error {
		line.Time = line.Time.Add(time.Second)
		_, err := w.Append(t.Context(), []podlog.Line{line})
		return err
	})
}

func TestLogFormat1(t *testing.T) {
	const saved = "testdata/logs-format-1"
	want := []logapi.Batch{
		{Source: sourceOf("shop", "a"), Lines: []podlog.Line{{Time: second(1).Add(1), Text: " é\t\x1b "}, {Time: second(3)}}},
		{Source: sourceOf("shop", "b"), Lines: linesAt(2)},
	}
	dir := t.TempDir()
	_, missing := os.Stat(saved)
	if missing == nil {
		testutil.CheckError(t, os.CopyFS(dir, os.DirFS(saved)), "")
	}
	f := newFixture(t, 1, func(o *server.Options) { o.StoreDir = dir })
	// The fixture's lines must not expire.
	f.Configure(func(s *config.StoreSettings) { s.LogRetention = 0 })
	if missing != nil && *update {
		for _, batch := range want {
			f.append(f.writer(team, "shop", batch.Pod), batch.Lines...)
		}
		f.Servers[0].Shutdown()
		f.must(os.CopyFS(saved, os.DirFS(dir)))
		return
	}
	testutil.Check(t, "The owner", storage.Owner{Namespace: team, IsOurs: true}, testutil.Must(f.store.LogOwners(t.Context()))[0].Owner)
	testutil.Check(t, "Batches", want, f.batches(team, logapi.Query{Function: "shop"}))
	testutil.Check(t, "The tail", []podlog.Line{{Time: second(3)}, linesAt(2)[0]}, f.lines(team, logapi.Query{Function: "shop", Tail: 1}))
	f.append(f.writer(team, "shop", "a"), linesAt(3, 4)...)
	testutil.Check(t, "Resumed", []podlog.Line{{Time: second(3)}, linesAt(4)[0]}, f.lines(team, logapi.Query{Function: "shop", Since: second(3)}))
}

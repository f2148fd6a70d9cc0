package source

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
)

// TestProgressThroughHandovers finishes records in any order, in a log with gaps, and now and then hands the partition to a new
// consumer that has only the commit.
func TestProgressThroughHandovers(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var log []int64
		for offset := int64(7); len(log) < 60; offset += 1 + int64(random.IntN(4)/3*random.IntN(5)) {
			log = append(log, offset)
		}
		p, next, held, finished := newProgress(7), 0, []int64{}, sets.New[int64]()
		for len(finished) < len(log) {
			switch step := random.IntN(20); {
			case step == 0:
				offset, metadata := p.encode("topic")
				next, _ = slices.BinarySearch(log, offset)
				if slices.ContainsFunc(log[:next], func(o int64) bool { return !finished.Has(o) }) {
					t.Fatalf("Seed %d: the commit %d passes an open record", seed, offset)
				}
				p, held = decodeProgress(offset, metadata, "topic"), nil
			case step < 12 && next < len(log):
				if isOpen := p.receive(log[next]); isOpen == finished.Has(log[next]) {
					t.Fatalf("Seed %d: receive(%d) = %t", seed, log[next], isOpen)
				} else if isOpen {
					held = append(held, log[next])
				}
				next++
			case len(held) > 0:
				i := random.IntN(len(held))
				p.finish(held[i])
				finished.Insert(held[i])
				held = slices.Delete(held, i, i+1)
			}
		}
		end := log[len(log)-1] + 1
		if offset, _ := p.encode("topic"); offset != end || p.lag(end) != 0 {
			t.Fatalf("Seed %d: the last commit is %d with a lag of %d, want %d and none", seed, offset, p.lag(end), end)
		}
	}
}

func TestProgressThatDoesNotFitLosesNothing(t *testing.T) {
	p := newProgress(0)
	for offset := range int64(maxWindow) {
		if p.receive(offset); offset%2 == 1 {
			p.finish(offset)
		}
	}
	offset, metadata := p.encode("AAAAAAAAAAAAAAAAAAAAAA==")
	if len(metadata) > 4096 {
		t.Errorf("The metadata has %d bytes", len(metadata))
	}
	next := decodeProgress(offset, metadata, "AAAAAAAAAAAAAAAAAAAAAA==")
	for offset := range int64(maxWindow) {
		if !next.receive(offset) && offset%2 == 0 {
			t.Fatalf("The open offset %d is skipped", offset)
		}
	}
}

func TestStoredCommits(t *testing.T) {
	for metadata, want := range map[string]*progress{
		"stoke1:id:BAYCAg":   {open: []span{{10, 12}, {15, 16}}, end: 17, next: 10},
		"stoke1:id:":         newProgress(10),
		"consumer-1-1234":    newProgress(10),
		"stoke1:id:AQE":      newProgress(10),
		"stoke1:id:not*this": newProgress(10),
		"stoke1:earlier:":    nil,
	} {
		if diff := cmp.Diff(want, decodeProgress(10, metadata, "id"), cmp.AllowUnexported(progress{}, span{})); diff != "" {
			t.Errorf("decodeProgress(%q) (-want +got):\n%s", metadata, diff)
		}
	}
}

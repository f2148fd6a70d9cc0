package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// These zones' clocks change by an hour, half an hour, two hours or a day; at midnight; and in either hemisphere.
var changingZones = []string{
	"Europe/Berlin", "America/New_York", "America/Havana", "America/Nuuk", "America/Santiago", "Australia/Lord_Howe",
	"Antarctica/Troll", "Africa/Casablanca", "Pacific/Chatham", "Pacific/Apia", "Europe/Dublin",
}

// model is a schedule with a set of values for each field. An empty set means *.
type model struct{ minutes, hours, weekdays []int }

func (m model) String() string {
	field := func(set []int) string {
		items := []string{"*"}
		for _, n := range set {
			items = append(items, strconv.Itoa(n))
		}
		return strings.Join(items[min(1, len(set)):], ",")
	}
	return fmt.Sprintf("%s %s * * %s", field(m.minutes), field(m.hours), field(m.weekdays))
}

func (m model) matches(wall time.Time) bool {
	has := func(set []int, n int) bool { return len(set) == 0 || slices.Contains(set, n) }
	return has(m.minutes, wall.Minute()) && has(m.hours, wall.Hour()) && has(m.weekdays, int(wall.Weekday()))
}

// runs watches a local clock minute by minute. A fixed time runs when the clock first reaches or passes it.
func (m model) runs(zone *time.Location, after, until time.Time) (runs []time.Time) {
	read := func(t time.Time) time.Time {
		_, offset := t.In(zone).Zone()
		return t.Add(time.Duration(offset) * time.Second)
	}
	reached := read(after)
	for now := after.Add(time.Minute); !now.After(until); now = now.Add(time.Minute) {
		isDue := len(m.hours) == 0 && m.matches(read(now))
		for len(m.hours) > 0 && reached.Before(read(now)) {
			reached = reached.Add(time.Minute)
			isDue = isDue || m.matches(reached)
		}
		if isDue {
			runs = append(runs, now)
		}
	}
	return runs
}

func TestRunsAroundClockChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(values ...int) []int {
		random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		return values[:random.IntN(4)]
	}
	for range 300 {
		zone, err := Zone(changingZones[random.IntN(len(changingZones))])
		if err != nil {
			t.Fatal(err)
		}
		// The later years come from a zone's rule, not its table.
		year := []int{2011, 2026, 2027, 2040}[random.IntN(4)]
		_, change := time.Date(year, time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, zone).ZoneBounds()
		if change.IsZero() {
			continue
		}
		after := change.UTC().Truncate(time.Minute).Add(-26 * time.Hour)
		until := after.Add(52 * time.Hour)
		m := model{minutes: some(0, 15, 30, 45, 59), hours: some(0, 1, 2, 3, 23), weekdays: some(0, 1, 5, 6)}
		s, err := Parse(m.String(), zone)
		if err != nil {
			t.Fatal(err)
		}

		want := m.runs(zone, after, until)
		var got []time.Time
		for run := s.Next(after); !run.After(until); run = s.Next(run) {
			got = append(got, run)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("Runs of %v around %v (-want, +got):\n%s", s, change, diff)
		}

		for range 10 {
			at := change.Add(time.Duration(random.Int64N(int64(6*time.Hour))) - 3*time.Hour)
			passed, _ := slices.BinarySearchFunc(want, at, time.Time.Compare)
			if passed < len(want) && !s.Next(at).Equal(want[passed]) {
				t.Fatalf("%v: Next(%v) = %v, want %v", s, at, s.Next(at), want[passed])
			}
			if len(want) > 0 && s.Count(want[0], at) != int64(passed) {
				t.Fatalf("%v: Count(%v, %v) = %d, want %d", s, want[0], at, s.Count(want[0], at), passed)
			}
			if passed < len(want) && s.Count(want[passed], until) != int64(len(want)-passed) {
				t.Fatalf("%v: Count(%v, %v) = %d, want %d", s, want[passed], until, s.Count(want[passed], until), len(want)-passed)
			}
		}
	}
}

func TestCountAgreesWithNext(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		s := mustParse(t, fmt.Sprintf("%d/%d */%d */%d * * *", random.IntN(60), 1+random.IntN(40), 1+random.IntN(30), 1+random.IntN(5)))
		first := s.Next(time.Unix(random.Int64N(1<<31), 0))
		for count, run := int64(1), first; count < 200; count, run = count+1, s.Next(run) {
			if at, before := s.Count(first, run), s.Count(first, run.Add(-time.Nanosecond)); at != count || before != count-1 {
				t.Fatalf("%v: from %v, run %d is at %v, but Count gives %d then and %d just before", s, first, count, run, at, before)
			}
		}
	}
}

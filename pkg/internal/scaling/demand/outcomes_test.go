package demand

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestBuckets(t *testing.T) {
	for latency, want := range map[time.Duration]int64{
		0:                           1,
		time.Millisecond + 1:        2,
		100 * time.Millisecond:      100,
		100*time.Millisecond + 1:    110,
		250 * time.Millisecond:      250,
		991 * time.Millisecond:      1000,
		1001 * time.Millisecond:     1100,
		time.Minute + time.Second/2: 61000,
	} {
		testutil.Check(t, latency.String(), want, bucket(latency))
	}
}

func TestHistogramAgreesWithItsSamples(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var parts [2]Histogram
		samples := make([]time.Duration, 1+random.IntN(300))
		for i := range samples {
			samples[i] = time.Duration(random.Int64N(int64(time.Millisecond) << random.IntN(16)))
			parts[random.IntN(2)].Add(samples[i], 1)
		}
		slices.Sort(samples)
		h := parts[0].Plus(parts[1])
		testutil.Check(t, "Count()", int64(len(samples)), h.Count())

		exact := samples[(len(samples)*99+99)/100-1]
		if got := h.Percentile(99); got < exact || got > exact+exact/10+time.Millisecond {
			t.Fatalf("Percentile(99) = %v, want %v or up to a tenth more", got, exact)
		}
		limit := time.Duration(1+random.IntN(99)) * []time.Duration{time.Millisecond, 10 * time.Millisecond, time.Second}[random.IntN(3)]
		within, _ := slices.BinarySearch(samples, limit+1)
		testutil.Check(t, "Calls above "+limit.String(), int64(len(samples)-within), h.Above(limit).Count())
	}
}

func TestOutcomesCountEachCallOnce(t *testing.T) {
	counted := func(gateway, counter, step string, calls int64) Report {
		return Report{Gateway: gateway, Steps: []StepCount{{Step: step, Counter: counter, Outcomes: Outcomes{Failed: Histogram{5: calls}}}}}
	}
	synctest.Test(t, func(t *testing.T) {
		c := NewCollector()
		expect := func(when string, calls int64, gateways ...string) {
			t.Helper()
			sum, current := c.Outcomes("step")
			testutil.Check(t, "Calls "+when, calls, sum.Failed.Count())
			testutil.Check(t, "Gateways "+when, sets.New(gateways...), current)
		}
		expect("before any report", 0)

		a, b := pipe(t, c), pipe(t, c)
		a(counted("a", "a1", "step", 1))
		a(counted("a", "a1", "step", 2))
		b(counted("b", "b1", "earlier", 100))
		expect("while one gateway is a step behind", 2, "a")
		b(counted("b", "b1", "step", 10))
		b(report("b", 1))
		expect("after an urgent report", 12, "a", "b")

		pipe(t, c)(counted("a", "a1", "step", 3))
		expect("after a reconnection", 13, "a", "b")

		time.Sleep(streamTimeout)
		pipe(t, c)(counted("a", "a2", "step", 1))
		expect("when one gateway has restarted and the other has gone", 14, "a")

		time.Sleep(stepTTL + time.Second)
		expect("long after the step", 0)
	})
}

func TestOpenCallsGoWithTheirGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, one := NewCollector(), Histogram{5: 1}
		seen := Outcomes{Succeeded: one, Failed: one, Abandoned: one, Waiting: one, Queued: one}
		pipe(t, c)(Report{Gateway: "a", Steps: []StepCount{{Step: "step", Counter: "a1", Outcomes: seen}}})
		sum, _ := c.Outcomes("step")
		testutil.Check(t, "Outcomes at first", seen, sum)

		time.Sleep(streamTimeout)
		pipe(t, c)(Report{Gateway: "a", Steps: []StepCount{{Step: "step", Counter: "a2"}}})
		sum, _ = c.Outcomes("step")
		testutil.Check(t, "Outcomes after a restart", Outcomes{Succeeded: one, Failed: one, Abandoned: one}, sum)
	})
}

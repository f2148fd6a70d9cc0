package demand

import (
	"maps"
	"slices"
	"time"
)

// Histogram counts calls by their latency in milliseconds, rounded up to two significant digits. It therefore has at most 90
// keys for each power of ten, and can be compared exactly with a limit such as 250ms or 1.5s.
type Histogram map[int64]int64

func bucket(latency time.Duration) int64 {
	ms, unit := max(1, int64((latency+time.Millisecond-1)/time.Millisecond)), int64(1)
	for ms > 100*unit {
		unit *= 10
	}
	return (ms + unit - 1) / unit * unit
}

// Add counts n more calls with the given latency. A negative n removes calls.
func (h *Histogram) Add(latency time.Duration, n int64) {
	if *h == nil {
		*h = Histogram{}
	}
	key := bucket(latency)
	if (*h)[key] += n; (*h)[key] == 0 {
		delete(*h, key)
	}
}

// Plus returns the sum of two histograms.
func (h Histogram) Plus(other Histogram) (sum Histogram) {
	sum = maps.Clone(h)
	for ms, n := range other {
		sum.Add(time.Duration(ms)*time.Millisecond, n)
	}
	return sum
}

// Above returns the calls that are known to have taken longer than limit.
func (h Histogram) Above(limit time.Duration) Histogram {
	above, last := maps.Clone(h), bucket(limit)
	maps.DeleteFunc(above, func(ms, _ int64) bool { return ms <= last })
	return above
}

// Count returns the number of calls.
func (h Histogram) Count() (count int64) {
	for _, n := range h {
		count += n
	}
	return count
}

// Percentile returns the lowest latency that at least percent of the calls did not exceed, or 0 if there are no calls.
func (h Histogram) Percentile(percent int64) time.Duration {
	left := h.Count() * percent
	for _, ms := range slices.Sorted(maps.Keys(h)) {
		if left -= 100 * h[ms]; left <= 0 {
			return time.Duration(ms) * time.Millisecond
		}
	}
	return 0
}

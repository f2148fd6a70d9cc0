// Package top turns the gateways' running totals into each function's recent figures, and shows them.
package top

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/telemetry/usage"
)

// Row is the figures of a function, of its candidate, or of a ServerlessService that a user wrote.
type Row struct {
	Name        string `json:"name"`
	IsCandidate bool   `json:"candidate,omitempty"`
	Pods        int    `json:"pods"`
	InFlight    int64  `json:"inFlight"`

	// Figures cover the window.
	Figures `json:",inline"`

	// ColdStarts counts the calls that have found no pod since the first report.
	ColdStarts int64 `json:"coldStarts"`

	// Backlog counts the async calls that have not ended. It and DeadLetters are nil for a function that has had no async call, and
	// while the store does not answer.
	Backlog     *int64 `json:"backlog,omitempty"`
	DeadLetters *int64 `json:"deadLetters,omitempty"`

	// Samples has the figures between each two reports, oldest first.
	Samples []Figures `json:"-"`
}

// Figures describe the calls of some span of time.
type Figures struct {
	Calls          int64   `json:"calls"`
	CallsPerSecond float64 `json:"callsPerSecond"`
	Errors         int64   `json:"errors"`
	MeanSeconds    float64 `json:"meanSeconds"`

	// P99Seconds is the bound of the bucket that holds the 99th percentile. It is -1 if that is above the last bucket.
	P99Seconds float64 `json:"p99Seconds"`
}

// History remembers the recent changes of the totals.
type History struct {
	// Window is how many samples a Row's figures cover, and Length how many are kept.
	Window, Length int

	// last has each gateway's last report. A gateway that misses a report is compared with the one before.
	last     map[string]lastReport
	services map[types.UID]*series
	reports  int
}

type lastReport struct {
	time   time.Time
	totals map[types.UID]usage.Totals

	// number counts the reports up to this one.
	number int
}

type series struct {
	now        usage.Service
	coldStarts int64
	samples    []sample
}

// sample is the change between two reports, summed over the gateways.
type sample struct {
	calls, errors int64
	seconds, rate float64
	atMost        map[float64]int64
}

// Add takes the next report. The first report of each gateway only says where its totals stand.
func (h *History) Add(report *usage.Report) {
	if h.reports++; h.last == nil {
		h.last = map[string]lastReport{}
	}
	services := map[types.UID]*series{}
	for _, gateway := range report.Gateways {
		previous, isKnown := h.last[gateway.Name]
		totals := map[types.UID]usage.Totals{}
		for _, service := range gateway.Services {
			s := services[service.UID]
			if s == nil {
				s = h.advance(service)
				services[service.UID] = s
			}
			s.now.Pods, s.now.InFlight = max(s.now.Pods, service.Pods), s.now.InFlight+service.InFlight
			if totals[service.UID] = service.Totals; isKnown {
				s.count(previous.totals[service.UID], service.Totals, gateway.Time.Sub(previous.time))
			}
		}
		h.last[gateway.Name] = lastReport{time: gateway.Time, totals: totals, number: h.reports}
	}
	h.services = services
	maps.DeleteFunc(h.last, func(_ string, last lastReport) bool { return h.reports-last.number > h.Length })
}

// advance returns a service's series, with a new sample that is still empty.
func (h *History) advance(service usage.Service) *series {
	s := cmp.Or(h.services[service.UID], &series{})
	s.now = usage.Service{Name: service.Name, Function: service.Function}
	if h.reports > 1 {
		s.samples = append(s.samples[max(len(s.samples)+1-h.Length, 0):], sample{atMost: map[float64]int64{}})
	}
	return s
}

// count adds one gateway's change to the newest sample.
func (s *series) count(before, after usage.Totals, elapsed time.Duration) {
	// A gateway that has restarted under the same name counts from zero.
	if after.Calls < before.Calls || after.ColdStarts < before.ColdStarts || after.Errors < before.Errors || after.Seconds < before.Seconds {
		before = usage.Totals{}
	}
	newest := &s.samples[len(s.samples)-1]
	s.coldStarts += after.ColdStarts - before.ColdStarts
	newest.calls += after.Calls - before.Calls
	newest.errors += after.Errors - before.Errors
	newest.seconds += after.Seconds - before.Seconds
	newest.rate += float64(after.Calls-before.Calls) / max(elapsed, time.Millisecond).Seconds()
	for _, bucket := range after.Buckets {
		newest.atMost[bucket.Seconds] += bucket.Calls
	}
	for _, bucket := range before.Buckets {
		newest.atMost[bucket.Seconds] -= bucket.Calls
	}
}

// Rows returns a row for each service of the last report. The busiest function comes first, and its candidate follows it.
func (h *History) Rows() []Row {
	rows, calls := []Row{}, map[string]int64{}
	for _, s := range h.services {
		row := Row{
			Name:        cmp.Or(s.now.Function, s.now.Name),
			IsCandidate: s.now.Function != "" && s.now.Function != s.now.Name,
			Pods:        s.now.Pods,
			InFlight:    s.now.InFlight,
			ColdStarts:  s.coldStarts,
			Figures:     figuresOf(s.samples[max(len(s.samples)-h.Window, 0):], min(h.Window, h.reports-1)),
		}
		for i := range s.samples {
			row.Samples = append(row.Samples, figuresOf(s.samples[i:i+1], 1))
		}
		calls[row.Name] += row.Calls
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(calls[b.Name], calls[a.Name]), cmp.Compare(a.label(), b.label()))
	})
	return rows
}

// figuresOf sums the samples of a span of so many intervals. A new service has fewer samples than that.
func figuresOf(samples []sample, intervals int) (f Figures) {
	var seconds float64
	atMost := map[float64]int64{}
	for _, s := range samples {
		f.Calls, f.Errors, seconds = f.Calls+s.calls, f.Errors+s.errors, seconds+s.seconds
		f.CallsPerSecond += s.rate / float64(intervals)
		for bound, calls := range s.atMost {
			atMost[bound] += calls
		}
	}
	if f.Calls == 0 {
		return f
	}
	f.MeanSeconds, f.P99Seconds = seconds/float64(f.Calls), -1
	for _, bound := range slices.Sorted(maps.Keys(atMost)) {
		if 100*atMost[bound] >= 99*f.Calls {
			f.P99Seconds = bound
			break
		}
	}
	return f
}

func (r *Row) label() string {
	if r.IsCandidate {
		return r.Name + " (candidate)"
	}
	return r.Name
}

package top

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"

	"stoke.dev/stoke/pkg/internal/telemetry/usage"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// totals has quick calls of half a second, and slow ones of four seconds that also failed.
func totals(quick, slow int64) usage.Totals {
	return usage.Totals{
		Calls: quick + slow, Errors: slow, ColdStarts: slow, Seconds: float64(quick)/2 + 4*float64(slow),
		Buckets: []usage.Bucket{{Seconds: 0.5, Calls: quick}, {Seconds: 5, Calls: quick + slow}},
	}
}

func service(name string, t usage.Totals) usage.Service {
	return usage.Service{Name: name, UID: types.UID(name), Function: strings.TrimSuffix(name, "-candidate"), Pods: 2, InFlight: 1, Totals: t}
}

func gateway(name string, second int64, services ...usage.Service) usage.Gateway {
	return usage.Gateway{Name: name, Time: time.Unix(second, 0), Services: services}
}

func historyOf(window int, reports ...[]usage.Gateway) *History {
	h := &History{Window: window, Length: 3}
	for _, gateways := range reports {
		h.Add(&usage.Report{Gateways: gateways})
	}
	return h
}

func TestFigures(t *testing.T) {
	shop := func(name string, second, quick, slow int64) usage.Gateway {
		return gateway(name, second, service("shop", totals(quick, slow)))
	}
	for name, test := range map[string]struct {
		reports [][]usage.Gateway
		want    Figures
	}{
		"calls before the first report do not count": {[][]usage.Gateway{{shop("a", 0, 500, 9)}}, Figures{}},
		"gateways add up, each by its own clock": {
			[][]usage.Gateway{{shop("a", 0, 500, 0), shop("b", 100, 0, 0)}, {shop("a", 1, 506, 0), shop("b", 102, 0, 2)}},
			Figures{Calls: 8, CallsPerSecond: 7, Errors: 2, MeanSeconds: 11.0 / 8, P99Seconds: 5},
		},
		"one slow call in a hundred is not the p99": {
			[][]usage.Gateway{{shop("a", 0, 0, 0)}, {shop("a", 1, 99, 1)}},
			Figures{Calls: 100, CallsPerSecond: 100, Errors: 1, MeanSeconds: 0.535, P99Seconds: 0.5},
		},
		"only the window counts": {
			[][]usage.Gateway{{shop("a", 0, 0, 0)}, {shop("a", 1, 0, 50)}, {shop("a", 2, 4, 50)}, {shop("a", 3, 6, 50)}},
			Figures{Calls: 6, CallsPerSecond: 3, MeanSeconds: 0.5, P99Seconds: 0.5},
		},
		"a gateway that restarts": {
			[][]usage.Gateway{{shop("a", 0, 500, 0)}, {shop("a", 1, 3, 0)}},
			Figures{Calls: 3, CallsPerSecond: 3, MeanSeconds: 0.5, P99Seconds: 0.5},
		},
		"a gateway that first answers late makes no spike": {
			[][]usage.Gateway{{shop("a", 0, 0, 0)}, {shop("a", 1, 0, 0), shop("b", 1, 500, 0)}}, Figures{},
		},
		"a function that is new": {
			[][]usage.Gateway{{gateway("a", 0)}, {gateway("a", 1)}, {shop("a", 2, 4, 0)}},
			Figures{Calls: 4, CallsPerSecond: 2, MeanSeconds: 0.5, P99Seconds: 0.5},
		},
	} {
		testutil.Check(t, name, test.want, historyOf(2, test.reports...).Rows()[0].Figures)
	}
}

func TestTable(t *testing.T) {
	report := func(second, calls int64) []usage.Gateway {
		return []usage.Gateway{gateway("a", second, service("idle", usage.Totals{}), service("shop-candidate", totals(0, second)), service("shop", totals(calls, 0)))}
	}
	rows := historyOf(3, report(0, 0), report(1, 8), report(2, 8), report(3, 9)).Rows()
	testutil.Check(t, "Table", []string{
		"NAME              PODS  ACTIVE  CALLS/S  ERRORS  MEAN   P99     COLD  CALLS     LATENCY",
		"shop              2     1       3.0      0%      500ms  ≤500ms  0          █ ▁       █ █",
		"shop (candidate)  2     1       1.0      100%    4s     ≤5s     3          ███       ███",
		"idle              2     1       0.0      -       -      -       0",
	}, Table(rows, 90))
}

func TestFrameFitsAnyTerminal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		h, services := &History{Window: 5, Length: MaxChartWidth}, random.IntN(30)
		for second := range random.Int64N(40) {
			g := gateway("a", second)
			for i := range services {
				g.Services = append(g.Services, service(strings.Repeat("f", 1+2*i), totals(random.Int64N(1e6), random.Int64N(3))))
			}
			h.Add(&usage.Report{Gateways: []usage.Gateway{g}})
		}
		width, height := 1+random.IntN(250), 1+random.IntN(40)
		lines := frame("an error\nwith \x1b[2J in it", h.Rows(), width, height)
		for _, line := range lines {
			if len(lines) > height || utf8.RuneCountInString(line) >= width || strings.ContainsAny(line, "\n\x1b") {
				t.Fatalf("These lines do not fit %d by %d:\n%s", width, height, strings.Join(lines, "\n"))
			}
		}
	}
}

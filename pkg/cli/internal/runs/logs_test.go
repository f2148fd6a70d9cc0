package runs

import (
	"testing"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/storage/logapi"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestLogQuery(t *testing.T) {
	at := time.UnixMilli
	run := func(function string, start, end int64) Run {
		return Run{Target: v1.Target{Name: function}.Resolved(), StartTime: at(start), EndTime: at(end)}
	}
	own, running := run("job", 10_000, 12_000), run("job", 10_000, 0)
	running.EndTime = time.Time{}
	for name, test := range map[string]struct {
		run    Run
		others []Run
		want   logapi.Query
	}{
		"alone":              {own, nil, logapi.Query{Function: "job", Since: at(9_000), Until: at(13_000)}},
		"between two others": {own, []Run{run("job", 12_400, 13_000), run("job", 8_000, 9_800)}, logapi.Query{Function: "job", Since: at(9_900), Until: at(12_200)}},
		"beside a run that overlaps, or that calls another function": {
			own, []Run{run("job", 11_000, 12_500), run("other", 12_100, 13_000)}, logapi.Query{Function: "job", Since: at(9_000), Until: at(13_000)},
		},
		"still running": {running, nil, logapi.Query{Function: "job", Since: at(9_000)}},
	} {
		testutil.Check(t, name, test.want, testutil.Must(LogQuery(&test.run, append(test.others, test.run))))
	}
	if _, err := LogQuery(&Run{Target: v1.Target{Kind: v1.TargetKindServerlessService}, StartTime: at(1)}, nil); err == nil {
		t.Error("A run of a ServerlessService has a query")
	}
}

package fission

import (
	"net/http"
	"regexp"
	"strings"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
)

var zoned = regexp.MustCompile(`^(?:CRON_)?TZ=(\S+) (.+)$`)

func (c *converter) timeTrigger(d *input.Document) {
	old := d.Root.Get("spec")
	spec := v1.TimeTriggerSpec{
		Target:   c.target(d, old.Get("functionref")),
		Schedule: strings.Join(strings.Fields(old.Get("cron").Text()), " "),
		Method:   strings.ToUpper(old.Get("method").Text()),

		// Fission makes one call at a time, does not catch up on missed runs, and does not retry a run that the function
		// failed.
		ConcurrencyPolicy: v1.ConcurrencyForbid,
		MissedRuns:        v1.MissedRunsSkip,
		Retries:           new(int32(0)),
	}
	if match := zoned.FindStringSubmatch(spec.Schedule); match != nil {
		spec.TimeZone, spec.Schedule = match[1], match[2]
	}
	if spec.Method == http.MethodPost {
		spec.Method = ""
	}
	if subpath := strings.TrimPrefix(old.Get("subpath").Text(), "/"); subpath != "" {
		spec.Path = "/" + subpath
	}
	c.Add(d, &v1.TimeTrigger{ObjectMeta: c.Meta(d, "TimeTrigger"), Spec: spec})
}

package triggers

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
)

// Schedules are TimeTriggers.
var Schedules = &Kind{
	Name:    "TimeTrigger",
	New:     func() Object { return &v1.TimeTrigger{} },
	Heading: "Schedules",
	API:     func(c *kube.Client) API { return newAPI(c.Stoke.TimeTriggers(c.Namespace)) },
	Targets: func(obj Object) []v1.Target { return []v1.Target{obj.(*v1.TimeTrigger).Spec.Target} },
	Describe: func(obj Object, fn *v1.Function, now time.Time) string {
		return describeSchedule(obj.(*v1.TimeTrigger), now) + ProblemOf(obj, fn)
	},
	Deployed: &Deployed{
		Summary: func(obj Object) string { return "the schedule " + scheduleOf(obj.(*v1.TimeTrigger)) },
		Update: func(have, want Object, reset bool) {
			updateSchedule(have.(*v1.TimeTrigger), want.(*v1.TimeTrigger), reset)
		},
		HowToSkip: "leave out --schedule",
	},
}

func scheduleOf(t *v1.TimeTrigger) string { return t.Spec.Schedule + " " + t.Spec.TimeZone }

func updateSchedule(have, want *v1.TimeTrigger, reset bool) {
	if reset {
		have.Spec = want.Spec
	}
	have.Spec.Schedule, have.Spec.TimeZone = want.Spec.Schedule, cmp.Or(want.Spec.TimeZone, have.Spec.TimeZone)
}

func describeSchedule(t *v1.TimeTrigger, now time.Time) string {
	text := scheduleOf(t)
	if t.Spec.Suspend {
		text += "; suspended"
	} else if next := t.Status.NextRunTime; next != nil && next.After(now) {
		text += "; next in " + duration.HumanDuration(next.Sub(now))
	}
	if last := t.Status.LastRun; last != nil {
		ago := duration.HumanDuration(now.Sub(last.EndTime.Time))
		text += strings.TrimSuffix(fmt.Sprintf("; last run %s ago: %s, %s", ago, last.Result, last.Message), ", ")
	}
	return text
}

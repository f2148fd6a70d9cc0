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

// Events are EventTriggers.
var Events = &Kind{
	Name:    "EventTrigger",
	New:     func() Object { return &v1.EventTrigger{} },
	Heading: "Events",
	API:     func(c *kube.Client) API { return newAPI(c.Stoke.EventTriggers(c.Namespace)) },
	Targets: func(obj Object) []v1.Target { return []v1.Target{obj.(*v1.EventTrigger).Spec.Target} },
	Describe: func(obj Object, fn *v1.Function, now time.Time) string {
		return describeEvents(obj.(*v1.EventTrigger), now) + ProblemOf(obj, fn)
	},
	Deployed: &Deployed{
		Summary: func(obj Object) string { return "the source " + obj.(*v1.EventTrigger).Spec.Source.Summary().String() },
		Update: func(have, want Object, reset bool) {
			updateEvents(&have.(*v1.EventTrigger).Spec, &want.(*v1.EventTrigger).Spec, reset)
		},
		FlagsListAll: true,
		HowToSkip:    "leave out --on",
	},
}

func updateEvents(have, want *v1.EventTriggerSpec, reset bool) {
	if reset {
		*have = *want
	}
	have.Source, have.ServiceAccountName, have.Path = want.Source, want.ServiceAccountName, cmp.Or(want.Path, have.Path)
}

func describeEvents(t *v1.EventTrigger, now time.Time) string {
	parts := []string{t.Name + ", from " + t.Spec.Source.Summary().String()}
	if t.Spec.Suspend {
		parts = append(parts, "suspended")
	}
	if lag := t.Status.Lag; lag != nil {
		parts = append(parts, fmt.Sprint("lag ", *lag))
	}
	if last := t.Status.LastDeliveryTime; last != nil {
		parts = append(parts, fmt.Sprintf("last delivery %s ago", duration.HumanDuration(now.Sub(last.Time))))
	}
	if last := t.Status.LastDeadLetter; last != nil {
		parts = append(parts, fmt.Sprintf("last dead letter %s ago: %s", duration.HumanDuration(now.Sub(last.Time.Time)), last.Message))
	}
	return strings.Join(parts, "; ")
}

package triggers

import (
	"cmp"
	"fmt"
	"time"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
)

// Canaries move a route's calls from one target to another.
var Canaries = &Kind{
	Name:     "Canary",
	New:      func() Object { return &v1.Canary{} },
	Heading:  "Canaries",
	API:      func(c *kube.Client) API { return newAPI(c.Stoke.Canaries(c.Namespace)) },
	Targets:  func(obj Object) []v1.Target { return []v1.Target{obj.(*v1.Canary).Spec.From, obj.(*v1.Canary).Spec.To} },
	Describe: func(obj Object, _ *v1.Function, _ time.Time) string { return describeCanary(obj.(*v1.Canary)) },
}

func describeCanary(c *v1.Canary) string {
	text := fmt.Sprintf("%s, from %s to %s: %s, with a weight of %d%%", c.Name, c.Spec.From.Name, c.Spec.To.Name, cmp.Or(c.Status.Phase, v1.CanaryPending), c.Status.Weight)
	if ready := v1.Readiness(c); !ready.IsTrue() {
		text += fmt.Sprintf(" (%s: %s)", ready.Reason, ready.Message)
	}
	return text
}

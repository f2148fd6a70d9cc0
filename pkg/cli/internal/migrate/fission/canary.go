package fission

import (
	"strings"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/migrate/output"
)

func (c *converter) canary(d *input.Document) {
	if status := d.Root.Get("status", "status").Text(); status != "" && !strings.EqualFold(status, "pending") {
		d.Root.Note("not printed, since it has ended as %q and would start again; its HTTPTrigger has the resulting weights", status)
		return
	}
	spec := d.Root.Get("spec")
	step, interval := spec.Get("weightincrement").Int(), spec.Get("duration").Duration()
	if step == 0 || interval == 0 {
		spec.Skip("without weightincrement and duration it never starts in Fission; set both, or remove it")
	}
	name := func(key, oldKind, kind string) string {
		return c.Reference(d, spec.Get(key), oldKind, kind, spec.Get(key).Text())
	}
	threshold := spec.Get("failurethreshold")
	threshold.Lose("Fission counts 4xx replies as failures too, and Stoke only 5xx; let the new function answer 5xx where it is at fault")
	spec.Get("failureType").Ignore()

	c.Add(d, &v1.Canary{ObjectMeta: c.Meta(d, "Canary"), Spec: v1.CanarySpec{
		HTTPTrigger: name("trigger", kindHTTPTrigger, "HTTPTrigger"),
		From:        v1.Target{Name: name("oldfunction", kindFunction, "Function")},
		To:          v1.Target{Name: name("newfunction", kindFunction, "Function")},
		Step:        new(min(step, 100)),
		StepCriteria: v1.StepCriteria{
			Interval:        output.Duration(interval),
			MaxErrorPercent: new(min(threshold.Int(), 100)),
			// Fission evaluates a step no matter how few requests it had.
			MinRequests: new(int32(1)),
		},
	}})
}

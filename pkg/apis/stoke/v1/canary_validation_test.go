package v1

import "testing"

func TestCanaryValidation(t *testing.T) {
	cases{
		"": "from.name httpTrigger to.name",
		"httpTrigger: a/b, from: {name: a}, to: {name: b, kind: Pod}":             "httpTrigger to.kind",
		"httpTrigger: a, from: {name: a}, to: {name: a, kind: ServerlessService}": "to.name",
	}.run(t, newCanary, "%s", "spec")

	cases{
		"": "",
		"step: 1, interval: 1s, minRequests: 1, maxErrorPercent: 0":        "",
		"step: 100, maxErrorPercent: 100, maxLatency: 1ms, interval: 720h": "",
		"step: 0, interval: 999ms, minRequests: 0, maxErrorPercent: -1":    "interval maxErrorPercent minRequests step",
		"step: 101, interval: 721h, maxErrorPercent: 101":                  "interval maxErrorPercent step",
		"interval: 60, maxLatency: fast, progressDeadline: 1d":             "interval maxLatency progressDeadline",
		"maxLatency: 0s, progressDeadline: -1s":                            "maxLatency progressDeadline",
		"progressDeadline: 60s":                                            "progressDeadline",
		"progressDeadline: 61s":                                            "",
	}.run(t, newCanary, "httpTrigger: a, from: {name: a}, to: {name: b}, %s", "spec")
}

func TestRolloutValidation(t *testing.T) {
	cases{
		"":                               "percent step",
		"percent: 0":                     "",
		"percent: 101":                   "percent",
		"percent: 10, step: 20":          "percent step",
		"percent: 10, maxLatency: 1s":    "maxLatency",
		"interval: 1s":                   "step",
		"step: 100, maxErrorPercent: 0":  "",
		"step: 0, interval: 999ms":       "interval step",
		"step: 20, progressDeadline: 1m": "progressDeadline",
	}.run(t, newFunction, onPool+"rollout: {%s}", "spec.rollout")
}

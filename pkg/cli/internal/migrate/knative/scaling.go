package knative

import (
	"cmp"
	"math"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/migrate/output"
)

// Knative's defaults.
const (
	defaultTarget      = 100
	defaultUtilization = 70
	defaultCPUPercent  = 80
	defaultWindow      = time.Minute
	gracePeriod        = 30 * time.Second
)

// mostPods stands in for Knative's "no upper bound", which a Function cannot express.
const mostPods = 10_000

// autoscaling finds an annotation by its name, or by the older spelling in camel case.
func autoscaling(annotations *input.Field, name string) *input.Field {
	const prefix = "autoscaling.knative.dev/"
	if field := annotations.Get(prefix + name); field.Exists() {
		return field
	}
	return annotations.Get(prefix + strings.ReplaceAll(name, "-", ""))
}

func scaling(pod, annotations *input.Field) v1.Scaling {
	get := func(name string) *input.Field { return autoscaling(annotations, name) }
	s := v1.Scaling{MinPods: get("min-scale").Int(), MaxRequestsPerPod: pod.Get("containerConcurrency").Int()}
	if bound := get("max-scale"); bound.Exists() {
		s.MaxPods = new(min(cmp.Or(bound.Int(), mostPods), mostPods))
	}
	if initial := get("initial-scale"); initial.Exists() {
		s.InitialPods = new(min(initial.Int(), ptr.Deref(s.MaxPods, mostPods)))
	}
	if first := get("activation-scale"); first.Int() > 1 {
		first.Lose("Stoke wakes as many pods as the waiting requests need; for more, set scaling.minPods")
	}
	for _, name := range []string{"target-burst-capacity", "panic-window-percentage", "panic-threshold-percentage", "metric-aggregation-algorithm"} {
		if tuning := get(name); tuning.Exists() {
			tuning.Note("not needed: Stoke holds a burst in its gateway, and adds pods at once")
		}
	}

	metric := get("metric")
	isHPA := strings.HasPrefix(get("class").Text(), "hpa")
	switch name := strings.ToLower(metric.Text()); {
	case name == "cpu" || name == "" && isHPA:
		s.MinPods, s.TargetCPUPercent = max(s.MinPods, 1), new(int32(math.Ceil(cmp.Or(get("target").Number(), defaultCPUPercent))))
		return s
	case name == "concurrency" || name == "":
		s.TargetRequestsPerPod = target(s.MaxRequestsPerPod, get("target").Number(), get("target-utilization-percentage").Number())
	default:
		metric.Lose("Stoke scales on requests in flight or on CPU, so the target is not used; set scaling.targetRequestsPerPod")
		get("target").Ignore()
		get("target-utilization-percentage").Ignore()
		s.TargetRequestsPerPod = target(s.MaxRequestsPerPod, 0, 0)
		if isHPA {
			s.MinPods = max(s.MinPods, 1)
		}
	}
	s.IdleTimeout = output.Duration(cmp.Or(get("window").Duration(), defaultWindow) + get("scale-down-delay").Duration() +
		max(get("scale-to-zero-pod-retention-period").Duration(), gracePeriod))
	return s
}

// target is what Knative's autoscaler aims for: a share of the soft limit, or of the hard one if that is lower.
func target(hardLimit int32, softLimit, utilization float64) *int32 {
	total := cmp.Or(softLimit, float64(hardLimit), defaultTarget)
	if hardLimit > 0 {
		total = min(total, float64(hardLimit))
	}
	return new(int32(max(1, math.Round(total*min(cmp.Or(utilization, defaultUtilization), 100)/100))))
}

package fission

import (
	"cmp"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/migrate/output"
)

// Fission's defaults.
const (
	defaultConcurrency   = 500
	defaultCPUPercent    = 80
	defaultIdleTimeout   = 2 * time.Minute
	containerIdleTimeout = time.Minute
)

func poolScaling(d *input.Document) v1.Scaling {
	spec, strategy := d.Root.Get("spec"), strategyOf(d)
	// Fission starts a pod when all are full, and its concurrency counts pods, not requests.
	perPod := cmp.Or(spec.Get("requestsPerPod").Int(), 1)
	maxPods := cmp.Or(spec.Get("concurrency").Int(), defaultConcurrency)

	spec.Get("onceOnly").LoseIfSet("a pod serves more than one request; make the function keep nothing between them")
	spec.Get("provisionedConcurrency", "windows").LoseIfSet("minPods is the same at all hours; let a CronJob patch it")
	noEffect("poolmgr", strategy.Get("MinScale"), 1)
	noEffect("poolmgr", strategy.Get("MaxScale"), 1)
	noEffect("poolmgr", strategy.Get("TargetCPUPercent"), defaultCPUPercent)
	for _, key := range []string{"hpaMetrics", "hpaBehavior"} {
		strategy.Get(key).NoteIfSet(noEffectOn, "poolmgr")
	}
	return v1.Scaling{
		MinPods:              min(spec.Get("provisionedConcurrency", "target").Int(), maxPods),
		MaxPods:              &maxPods,
		RetainPods:           min(spec.Get("retainPods").Int(), maxPods),
		TargetRequestsPerPod: &perPod,
		MaxRequestsPerPod:    perPod,
		IdleTimeout:          idleTimeout(spec, defaultIdleTimeout),
	}
}

// replicaScaling is for the executors that Fission scales with a HorizontalPodAutoscaler.
func replicaScaling(d *input.Document, resources corev1.ResourceRequirements, idle time.Duration) v1.Scaling {
	spec, strategy := d.Root.Get("spec"), strategyOf(d)
	s := v1.Scaling{MinPods: strategy.Get("MinScale").Int(), IdleTimeout: idleTimeout(spec, idle)}
	s.MaxPods = new(max(strategy.Get("MaxScale").Int(), s.MinPods, 1))

	executor := strategy.Get("ExecutorType").Text()
	noEffect(executor, spec.Get("concurrency"), defaultConcurrency)
	noEffect(executor, spec.Get("requestsPerPod"), 1)
	for _, key := range []string{"retainPods", "onceOnly", "provisionedConcurrency"} {
		spec.Get(key).NoteIfSet(noEffectOn, executor)
	}
	strategy.Get("hpaBehavior").LoseIfSet("Stoke's autoscaler has Kubernetes' default behaviour; do without it")

	percent, field := cpuTarget(strategy)
	hasCPU := !resources.Requests.Cpu().IsZero() || !resources.Limits.Cpu().IsZero()
	switch {
	case *s.MaxPods == max(s.MinPods, 1):
	case s.MinPods == 0 && percent == defaultCPUPercent:
		d.Note("it scales on requests in flight, not on CPU, since it may go to zero; tune scaling.targetRequestsPerPod")
	case s.MinPods == 0:
		field.Lose("a function that may go to zero scales on requests in flight; set scaling.targetRequestsPerPod, or targetCPUPercent and minPods")
	case !hasCPU && percent == defaultCPUPercent:
		d.Note("it scales on requests in flight, since it has no CPU request to measure against; tune scaling.targetRequestsPerPod")
	default:
		s.TargetCPUPercent = &percent
		if !hasCPU {
			d.Note("its CPU target is a share of the small request in config-defaults; give it a request of its own")
		}
	}
	return s
}

// cpuTarget returns the percentage, and the field that sets it.
func cpuTarget(strategy *input.Field) (int32, *input.Field) {
	field := strategy.Get("TargetCPUPercent")
	percent := cmp.Or(field.Int(), defaultCPUPercent)
	for _, item := range strategy.Get("hpaMetrics").Items() {
		if metric := input.Decode[autoscalingv2.MetricSpec](item).Resource; metric != nil && metric.Name == corev1.ResourceCPU && metric.Target.AverageUtilization != nil {
			percent, field = *metric.Target.AverageUtilization, item
		} else {
			item.Lose("Stoke scales on requests in flight, or on a percentage of CPU; set scaling.targetRequestsPerPod or targetCPUPercent")
		}
	}
	return percent, field
}

// idleTimeout converts idletimeout. An explicit 0 means as soon as possible, and only a missing value gives the fallback.
func idleTimeout(spec *input.Field, fallback time.Duration) v1.Duration {
	if field := spec.Get("idletimeout"); field.Text() != "" {
		return output.Duration(max(field.Seconds(), time.Second))
	}
	return output.Duration(fallback)
}

const noEffectOn = "left out, since Fission ignores it on %s"

// noEffect notes that a field has no effect on the executor, unless it has the value that Fission's CLI writes by default.
func noEffect(executor string, field *input.Field, written int32) {
	if field.Int() != written {
		field.NoteIfSet(noEffectOn, executor)
	}
}

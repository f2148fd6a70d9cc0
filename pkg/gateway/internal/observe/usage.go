package observe

import (
	"net/http"

	dto "github.com/prometheus/client_model/go"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/gateway/internal/service"
	"stoke.dev/stoke/pkg/internal/kube/labels"
	"stoke.dev/stoke/pkg/internal/telemetry/usage"
)

// UsageIn returns the totals of a namespace's services. They are those that the metrics keep, so a call costs no more
// because of them.
func (m *Metrics) UsageIn(namespace string) (services []usage.Service) {
	for _, s := range m.services.All() {
		if s.Key.Namespace != namespace {
			continue
		}
		active, queued, pods := s.Load()
		entry := usage.Service{Name: s.Key.Name, UID: s.UID, Pods: pods, InFlight: active + queued, Totals: totalsOf(&s.Usage)}
		if owner := labels.Controller(s.Object(), &v1.Function{}); owner != nil {
			entry.Function = owner.Name
		}
		services = append(services, entry)
	}
	return services
}

func totalsOf(u *service.Usage) usage.Totals {
	u.Lock()
	defer u.Unlock()
	totals := usage.Totals{ColdStarts: u.ColdStarts, Seconds: u.Time.Seconds()}
	for outcome, n := range u.Outcomes {
		if totals.Calls += n; outcome.Status >= http.StatusInternalServerError {
			totals.Errors += n
		}
	}
	var durations dto.Metric
	if u.Durations != nil && u.Durations.Write(&durations) == nil {
		for _, bucket := range durations.GetHistogram().GetBucket() {
			totals.Buckets = append(totals.Buckets, usage.Bucket{Seconds: bucket.GetUpperBound(), Calls: int64(bucket.GetCumulativeCount())})
		}
	}
	return totals
}

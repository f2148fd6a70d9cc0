package telemetry_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"stoke.dev/stoke/pkg/internal/telemetry"
	"stoke.dev/stoke/pkg/internal/telemetry/telemetrytest"
)

func expect(t *testing.T, endpoint *telemetrytest.Endpoint, prefix string, want map[string]float64) {
	t.Helper()
	if diff := cmp.Diff(want, endpoint.Scrape(prefix)); diff != "" {
		t.Errorf("Series (-want, +got):\n%s", diff)
	}
}

func TestPodCountFollowsWhatTheReplicaLeads(t *testing.T) {
	endpoint, objects := telemetrytest.New(t), cache.NewStore(cache.MetaNamespaceKeyFunc)
	telemetry.PodCount[*metav1.ObjectMeta]{
		Name: "pods",
		Kind: telemetry.Service,
		Of:   func(o *metav1.ObjectMeta) (int32, bool) { return 2, o.Name != "asleep" },
	}.Report(endpoint.Meter, objects, func(key types.NamespacedName) bool { return key.Namespace == "led" })

	all := []any{
		&metav1.ObjectMeta{Namespace: "led", Name: "awake"},
		&metav1.ObjectMeta{Namespace: "led", Name: "asleep"},
		&metav1.ObjectMeta{Namespace: "other", Name: "awake"},
	}
	telemetry.Must(0, objects.Replace(all, ""))
	expect(t, endpoint, "pods", map[string]float64{"led awake": 2})
	telemetry.Must(0, objects.Delete(all[0]))
	expect(t, endpoint, "pods", map[string]float64{})
}

func TestPathsMakeNoSeries(t *testing.T) {
	endpoint := telemetrytest.New(t)
	for _, name := range []string{"http.client.request.duration", "http.server.request.duration", "kn.webhook.handler.duration"} {
		for _, path := range []string{"/a", "/b"} {
			telemetry.Durations(endpoint.Meter, name, "").Record(t.Context(), 1, metric.WithAttributes(semconv.URLTemplate(path), semconv.HTTPRoute(path)))
		}
	}
	expect(t, endpoint, "http_", map[string]float64{"client_request_duration_seconds": 2})
	expect(t, endpoint, "kn_", map[string]float64{"webhook_handler_duration_seconds": 2})
}

package config

import (
	"errors"
	"maps"
	"net"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/observability"
	"knative.dev/pkg/observability/metrics"
	"knative.dev/pkg/observability/metrics/prometheus"
)

// parseObservability parses config-observability with Stoke's defaults. It also rejects endpoints that would otherwise
// end the process when the exporters start.
func parseObservability(cm *corev1.ConfigMap) (*observability.Config, error) {
	// knative.dev/pkg's default sampling rate is 0, which drops even the traces that a caller has sampled.
	values := map[string]string{"metrics-protocol": metrics.ProtocolPrometheus, "tracing-sampling-rate": "0.1"}
	maps.Copy(values, cm.Data)
	c, err := observability.NewFromMap(values)
	if err != nil {
		return nil, err
	}
	checkMetricsEndpoint := checkCollector
	if c.Metrics.Protocol == metrics.ProtocolPrometheus {
		checkMetricsEndpoint = checkListener
	}
	return c, errors.Join(checkMetricsEndpoint(c.Metrics.Endpoint), checkCollector(c.Tracing.Endpoint))
}

func checkCollector(endpoint string) error {
	if _, err := url.Parse(endpoint); err != nil {
		return errors.New("expected a URL such as http://collector.monitoring:4317")
	}
	return nil
}

func checkListener(endpoint string) error {
	if endpoint == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil || host != "" && net.ParseIP(host) == nil {
		return errors.New("with the protocol prometheus, expected an address to listen on, such as :9090")
	}
	_, err = prometheus.NewServer(prometheus.WithPort(port))
	return err
}

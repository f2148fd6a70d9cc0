// Package prometheus runs the machine's Prometheus for the length of a test.
package prometheus

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// Server scrapes and evaluates its rules each second.
type Server struct{ api promv1.API }

// Start scrapes the pods whose annotations ask for it. It reads those itself, because Debian builds
// Prometheus without Kubernetes discovery.
func Start(t *testing.T, pods []corev1.Pod, rulesFile string) (*Server, error) {
	dir := t.TempDir()
	configFile := filepath.Join(dir, "prometheus.yaml")
	if err := writeConfig(configFile, pods, rulesFile); err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().String()
	free.Close()

	command := exec.CommandContext(t.Context(), "prometheus", "--config.file", configFile, "--storage.tsdb.path", dir,
		"--web.listen-address", address, "--log.level", "warn")
	command.Stderr = t.Output()
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("starting Prometheus, which is Debian's package prometheus: %w", err)
	}
	t.Cleanup(func() { _ = command.Wait() })
	client, err := api.NewClient(api.Config{Address: "http://" + address})
	return &Server{promv1.NewAPI(client)}, err
}

func writeConfig(file string, pods []corev1.Pod, rulesFile string) error {
	var targets []string
	for _, pod := range pods {
		if pod.Annotations["prometheus.io/scrape"] == "true" {
			targets = append(targets, net.JoinHostPort(pod.Status.PodIP, pod.Annotations["prometheus.io/port"]))
		}
	}
	rulesFile, err := filepath.Abs(rulesFile)
	if err != nil {
		return err
	}
	type object = map[string]any
	config, err := yaml.Marshal(object{
		"global":         object{"scrape_interval": "1s", "evaluation_interval": "1s"},
		"rule_files":     []string{rulesFile},
		"scrape_configs": []object{{"job_name": "pods", "static_configs": []object{{"targets": targets}}}},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(file, config, 0o600)
}

// Query evaluates an expression now.
func (s *Server) Query(ctx context.Context, expression string) (model.Vector, error) {
	value, _, _, err := s.api.Query(ctx, expression, time.Time{})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", expression, err)
	}
	vector, _ := value.(model.Vector)
	return vector, nil
}

// Alerts returns the rules that Prometheus has loaded.
func (s *Server) Alerts(ctx context.Context) (alerts []promv1.AlertingRule, _ error) {
	loaded, err := s.api.Rules(ctx, nil)
	for _, group := range loaded.Groups {
		for _, rule := range group.Rules {
			alerts = append(alerts, rule.(promv1.AlertingRule))
		}
	}
	return alerts, err
}

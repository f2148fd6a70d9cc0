package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"knative.dev/pkg/configmap/informer"
	"knative.dev/pkg/leaderelection"
	"knative.dev/pkg/logging"
	logtesting "knative.dev/pkg/logging/testing"
	"knative.dev/pkg/observability"
	"knative.dev/pkg/system"
	_ "knative.dev/pkg/system/testing"
)

// spoilt returns a ConfigMap that had the good values, and now has the bad ones.
func spoilt(t *testing.T, name string, good, bad map[string]string) *corev1.ConfigMap {
	record, err := Record(configMap(name, good))
	if err != nil {
		t.Fatal(err)
	}
	cm := configMap(name, bad)
	cm.Namespace, cm.Annotations = system.Namespace(), map[string]string{LastGoodKey: record}
	return cm
}

func TestProcessStartsWithTheLastGoodValues(t *testing.T) {
	client := fake.NewClientset(
		spoilt(t, NamespacesName, map[string]string{"allowed": "Team-A,\r\nteam-b"}, map[string]string{"allow": "team-a"}),
		spoilt(t, "config-leader-election", map[string]string{"lease-duration": "45s"}, map[string]string{"renew-deadline": "1h"}),
		spoilt(t, "config-logging", map[string]string{"loglevel.gateway": "silent"}, map[string]string{"loglevel.gateway": "loud"}),
		spoilt(t, ObservabilityName, map[string]string{"access-log": "enabled"}, map[string]string{"metrics-protocol": "pigeon"}),
	)
	ctx, err := ReadAtStart(logtesting.TestContextWithLogger(t), client.CoreV1().ConfigMaps(system.Namespace()))
	if err != nil {
		t.Fatal(err)
	}
	// This watcher never sees the ConfigMaps, like one whose first events are late.
	watcher := informer.NewInformedWatcher(fake.NewClientset(), system.Namespace())
	store := Watch(ctx, watcher, func() {}, NamespacesName, ObservabilityName)
	if err := watcher.Start(t.Context().Done()); err != nil {
		t.Fatal(err)
	}
	check(t, "Allowed namespaces", []string{"team-a", "team-b"}, store.Load().AllowedNamespaces)
	check(t, "The access log", true, store.Load().AccessLog)
	check(t, "The lease's duration", 45*time.Second, leaderelection.GetConfig(ctx).LeaseDuration)
	check(t, "Log levels, whose record is bad too", 0, len(logging.GetConfig(ctx).LoggingLevel))
}

func TestMetricsNeedNoConfigMap(t *testing.T) {
	ctx, err := ReadAtStart(t.Context(), fake.NewClientset().CoreV1().ConfigMaps(system.Namespace()))
	if err != nil {
		t.Fatal(err)
	}
	check(t, "The protocol", "prometheus", observability.GetConfig(ctx).Metrics.Protocol)
}

func TestCheckNamesTheKey(t *testing.T) {
	for _, test := range []struct{ configMap, key, value string }{
		{DefaultsName, "memory-limit", "1Mi"},
		{NamespacesName, "allowed", "[a, b]"},
		{"config-logging", "loglevel.gateway", "loud"},
		{"config-logging", "loglevel.gatway", "info"},
		{"config-observability", "metrics-protocol", "pigeon"},
		{"config-observability", "metrics-endpoint", "http://collector:4317"},
		{"config-observability", "metrics-endpoint", "collector:4317"},
		{"config-observability", "metrics-endpoint", ":80"},
		{"config-leader-election", "buckets", "11"},
		{"config-leader-election", "retry-period", "1h"},
	} {
		err := Check(configMap(test.configMap, map[string]string{test.key: test.value}))
		if err == nil || !strings.Contains(err.Error(), `key "`+test.key+`"`) {
			t.Errorf("Check(%v) = %v, want an error that names the key", test, err)
		}
	}
}

func TestCheckRefusesACollectorThatWouldEndTheProcess(t *testing.T) {
	for _, signal := range []string{"metrics", "tracing"} {
		err := Check(configMap("config-observability", map[string]string{signal + "-protocol": "grpc", signal + "-endpoint": "10.0.0.1:4317"}))
		if err == nil || !strings.Contains(err.Error(), signal+"-endpoint") {
			t.Errorf("Check() = %v, want an error that names %s-endpoint", err, signal)
		}
	}
}

func TestCheckListsTheLogLevels(t *testing.T) {
	err := Check(configMap("config-logging", map[string]string{"loglevel.gateway": "loud"}))
	check(t, "Error", `key "loglevel.gateway": invalid logging level: loud; expected debug, info, warn or error`, fmt.Sprint(err))
}

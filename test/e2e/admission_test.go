//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"stoke.dev/stoke/test/internal/cluster"
	"stoke.dev/stoke/test/internal/sandbox"
)

func TestBadObjectsAreRefusedAtApply(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	const runnable = "environment: node, source: {inline: {index.js: code}}"
	for _, test := range []struct{ name, kind, objectName, spec, want string }{
		{"no source", "Function", "bad", "environment: node", "spec.source"},
		{"two sources", "Function", "bad", "environment: node, source: {inline: {index.js: code}, configMap: {name: code}}", "spec.source.configMap"},
		{"minPods above maxPods", "Function", "bad", runnable + ", scaling: {minPods: 3, maxPods: 2}", "spec.scaling.minPods"},
		{"unknown executor", "Function", "bad", runnable + ", executor: lambda", "spec.executor"},
		{"over-long name", "Function", strings.Repeat("n", 64), runnable, "metadata.name"},
		{"bad duration", "Function", "bad", runnable + ", scaling: {idleTimeout: 5 minutes}", "spec.scaling.idleTimeout"},
		{"hostPath", "Environment", "bad", "runtime: node, pod: {volumes: [{name: data, hostPath: {path: /data}}]}", "spec.pod.volumes[0]"},
		{"step of 0", "Canary", "bad", "httpTrigger: a, from: {name: a}, to: {name: b}, step: 0", "1 <= 0 <= 100: spec.step"},
		{"step over 100", "Canary", "bad", "httpTrigger: a, from: {name: a}, to: {name: b}, step: 101", "1 <= 101 <= 100: spec.step"},
		{"path with no slash", "HTTPTrigger", "bad", "path: hello, targets: [{name: hello}]", "spec.path"},
		{"weights short of 100", "HTTPTrigger", "bad", "path: /bad, targets: [{name: a, weight: 10}, {name: b, weight: 10}]", "spec.targets"},
		{"two sources", "EventTrigger", "bad", "target: {name: a}, source: {kubernetes: {kind: Pod}, redis: {address: r, list: l}}", "spec.source.kubernetes, spec.source.redis"},
		{"bad filter", "EventTrigger", "bad", "target: {name: a}, source: {kubernetes: {kind: Pod}}, filter: 'data.total >'", "spec.filter"},
		{"malformed schedule", "TimeTrigger", "bad", "target: {name: a}, schedule: '0 25 * * *'", `the hour cannot be "25"`},
		{"schedule that never fires", "TimeTrigger", "bad", "target: {name: a}, schedule: '0 0 30 2 *'", "can never fire"},
		{"bare zone prefix", "TimeTrigger", "bad", "target: {name: a}, schedule: CRON_TZ=UTC", "expected 5 fields"},
		{"unknown zone", "TimeTrigger", "bad", "target: {name: a}, schedule: '@daily', timeZone: Mars/Olympus", `unknown time zone "Mars/Olympus"`},
	} {
		t.Run(test.name, func(t *testing.T) {
			manifest := fmt.Sprintf("apiVersion: stoke.dev/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}", test.kind, test.objectName, test.spec)
			output, err := s.Kubectl(manifest, "apply", "--filename", "-")
			expectRefusal(t, output, err, test.want)
		})
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	s := sandbox.New(t)
	for _, test := range []struct{ name, data, want string }{
		{"misspelt key", `{"idle-timout": "1m"}`, `unknown key "idle-timout"`},
		{"bad value", `{"idle-timeout": "soon"}`, "idle-timeout"},
	} {
		t.Run(test.name, func(t *testing.T) {
			// A dry run passes the webhook too, and cannot disturb other tests if it gets through.
			output, err := s.Kubectl("", "patch", "configmap", "config-autoscaler", "--namespace", cluster.SystemNamespace,
				"--dry-run=server", "--patch", `{"data": `+test.data+`}`)
			expectRefusal(t, output, err, test.want)
		})
	}
}

func expectRefusal(t *testing.T, output string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(output, want) {
		t.Errorf("kubectl ended with %v and printed %q, want a refusal that mentions %s", err, output, want)
	}
}

package migrate

import (
	"fmt"
	"strings"
	"testing"
)

const privateStatus = "status: {url: 'http://web.default.svc.cluster.local'}\n"

func service(annotations, spec string) string {
	return fmt.Sprintf("---\napiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: web}\n"+privateStatus+"spec:\n  template: {metadata: {name: web-2, annotations: %s}, spec: %s}\n",
		strings.ReplaceAll(annotations, "~", "autoscaling.knative.dev/"), spec)
}

func wantWeb(spec string) map[string]string {
	return map[string]string{"Function/web": "spec: {" + spec + "}"}
}

const oneContainer = "{containers: [{image: img}]}"

var public = Options{Domain: "example.com"}

var knativeRows = []row{{
	name:  "Knative's defaults",
	input: service("{}", oneContainer),
	want: map[string]string{"HTTPTrigger/web": "null", "Function/web": `spec: {image: img, port: null, timeout: 5m, startTimeout: 10m, scaling: {targetRequestsPerPod: 70, idleTimeout: 1m30s},
		env: [{name: K_SERVICE, value: web}, {name: K_CONFIGURATION, value: web}, {name: K_REVISION, value: web-2}]}`},
	notes: []string{"NameTaken", "pod.runAsUser"},
}, {
	name:  "the hard limit bounds the target",
	input: service("{~target: 50, ~targetUtilizationPercentage: 80}", "{containerConcurrency: 10, containers: [{image: img}]}"),
	want:  wantWeb("scaling: {maxRequestsPerPod: 10, targetRequestsPerPod: 8}"),
}, {
	name:     "bounds and delays",
	input:    service("{~max-scale: 0, ~initial-scale: 0, ~window: 10s, ~scale-down-delay: 15m, ~scale-to-zero-pod-retention-period: 1m, ~activation-scale: 3, ~novel: 1}", oneContainer),
	want:     wantWeb("pod: null, scaling: {maxPods: 10000, initialPods: 0, idleTimeout: 16m10s}"),
	problems: []string{"activation-scale", "novel"},
}, {
	name:  "CPU",
	input: service("{~class: hpa.autoscaling.knative.dev, ~metric: cpu, ~target: 55.5}", oneContainer),
	want:  wantWeb("scaling: {minPods: 1, targetCPUPercent: 56, targetRequestsPerPod: null}"),
}, {
	name:     "requests a second",
	input:    service("{~metric: rps, ~target: 150}", oneContainer),
	want:     wantWeb("scaling: {targetRequestsPerPod: 70}"),
	problems: []string{"metric"},
}, {
	name:     "timeouts",
	input:    service("{serving.knative.dev/progress-deadline: 45s}", "{timeoutSeconds: 600, responseStartTimeoutSeconds: 20, idleTimeoutSeconds: 5, containers: [{image: img}]}"),
	want:     wantWeb("timeout: 20s, startTimeout: 45s"),
	problems: []string{"idleTimeoutSeconds"},
}, {
	name: "probes, beside a sidecar",
	input: service("{}", `{containers: [{image: proxy}, {image: img, ports: [{name: http1, containerPort: 81}],
		readinessProbe: {httpGet: {path: /ready}}, livenessProbe: {tcpSocket: {port: http1}}, startupProbe: {grpc: {}}}]}`),
	want: wantWeb(`image: img, protocol: null, readinessProbe: {httpGet: {path: /ready, port: 81}, periodSeconds: 1},
		livenessProbe: {tcpSocket: {port: 81}}, startupProbe: {grpc: {port: 81}}`),
	problems: []string{"containers[0]: a Function has one container"},
}, {
	name: "privileges and tokens",
	input: service("{}", `{automountServiceAccountToken: true, securityContext: {runAsUser: 1, fsGroup: 3}, hostAliases: [{ip: 10.0.0.1}],
		containers: [{image: img, securityContext: {runAsUser: 0, capabilities: {add: [NET_ADMIN]}}}]}`),
	want:     wantWeb("pod: {serviceAccountName: default, runAsUser: 0, fsGroup: 3}"),
	problems: []string{"hostAliases", "capabilities.add"},
}, {
	name:    "a domain",
	input:   service("{}", oneContainer) + "  traffic: [{revisionName: web-2, percent: 100, tag: now}]",
	options: Options{Domain: "example.com", Namespace: "trial"},
	want: map[string]string{
		"HTTPTrigger/web":     "spec: {host: web.trial.example.com, prefix: /, stripPrefix: null, targets: [{name: web}]}",
		"HTTPTrigger/now-web": "spec: {host: now-web.trial.example.com, targets: [{name: web}]}",
	},
}, {
	name:     "cluster-local",
	input:    strings.Replace(service("{}", oneContainer), "{name: web}", "{name: web, labels: {networking.knative.dev/visibility: cluster-local}}", 1) + "  traffic: [{percent: 100, tag: now}]",
	options:  public,
	want:     map[string]string{"Function/web": "metadata: {labels: null}", "HTTPTrigger/web": "null", "HTTPTrigger/now-web": "null"},
	problems: []string{"a tag needs a public host"},
}, {
	name:  "an address inside the cluster",
	input: service("{}", oneContainer),
	want:  map[string]string{"Function/web": "kind: Function", "HTTPTrigger/web": "null"},
}, {
	name:     "a host that is not known",
	input:    strings.Replace(service("{}", oneContainer), privateStatus, "", 1),
	want:     map[string]string{"Function/web": "kind: Function", "HTTPTrigger/web": "null"},
	problems: []string{"lost: Service web: status.url: its public host is not in the input"},
}, {
	name:     "a revision that is not in the input",
	input:    service("{}", oneContainer) + "  traffic: [{revisionName: web-1, percent: 75}, {latestRevision: true, percent: 25, weight: 1}]",
	options:  public,
	want:     map[string]string{"HTTPTrigger/web": "spec: {targets: [{name: web, weight: 25}, {name: web-1, weight: 75}]}"},
	problems: []string{"kubectl get revision web-1", "only an HTTPTrigger splits traffic", "traffic[1].weight"},
}, {
	name:     "a Service that cannot run has no route",
	input:    service("{}", "{containers: [{image: img, ports: [{containerPort: 8012}]}]}"),
	options:  public,
	want:     map[string]string{"Function/web": "null", "HTTPTrigger/web": "null"},
	problems: []string{"Stoke's agent listens there"},
}, {
	name:     "an old form",
	input:    "{apiVersion: serving.knative.dev/v1alpha1, kind: Service, metadata: {name: web}, spec: {runLatest: {configuration: {}}}}",
	problems: []string{"in the form of serving.knative.dev/v1"},
}}

func TestKnative(t *testing.T) { run(t, knativeRows) }

package version

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestVariables(t *testing.T) {
	type env = map[string]string
	o := objects{"Secret/s": {"A": "secret", "B": "$(A)$$", "binary": "\x00"}, "ConfigMap/c": {"A": "config"}}
	const from = "envFrom: [{secretRef: {name: s}}, {configMapRef: {name: c}}]"
	for spec, want := range map[string]env{
		from: {"A": "config", "B": "$(A)$$"},
		from + ", env: [{name: A, value: $(A)!}, {name: B}]":                        {"A": "config!", "B": ""},
		"env: [{name: B, value: $(A)}, {name: A, value: a}]":                        {"A": "a", "B": "$(A)"},
		"env: [{name: A}, {name: B, valueFrom: {secretKeyRef: {name: s, key: B}}}]": {"A": "", "B": "$(A)$$"},
		"envFrom: [{secretRef: {name: none, optional: true}}]":                      {},

		"env: [{name: A, value: a}, {name: A, valueFrom: {secretKeyRef: {name: s, key: none, optional: true}}}]": {"A": "a"},
		"env: [{name: A, valueFrom: {configMapKeyRef: {name: none, key: A, optional: true}}}]":                   {},
	} {
		check(t, spec, want, testutil.Must(newWorld(t, spec, o).resolve()).Request(&corev1.Pod{}, &v1.Limits{}).Env)
	}
}

func TestExpand(t *testing.T) {
	env := map[string]string{"A": "a", "REF": "$(A)", "EMPTY": ""}
	lookUp := func(name string) (string, bool) { value, ok := env[name]; return value, ok }
	for template, want := range map[string]string{
		"$(A)-$(A)": "a-a", "$(EMPTY)": "", "$(REF)": "$(A)", "$(NONE)": "$(NONE)", "$(A$(A))": "$(A$(A))",
		"$$(A)": "$(A)", "$$$(A)": "$a", "$$$$": "$$", "$A ${A} $": "$A ${A} $", "$()": "$()", "$(A": "$(A", "$(A $$": "$(A $", "$(A))": "a)",
	} {
		check(t, template, want, expand(template, lookUp))
	}
	// A search from each $( to the end would take hours.
	const count = 200_000
	check(t, "Many that never close", true, expand(strings.Repeat("$( $$", count), lookUp) == strings.Repeat("$( $", count))
}

func TestPodFieldsAreEachPodsOwn(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod", UID: "uid", Labels: map[string]string{"a/b": "label"}, Annotations: map[string]string{"a/b": "note"}},
		Spec:       corev1.PodSpec{NodeName: "node", ServiceAccountName: "account"},
		Status:     corev1.PodStatus{PodIP: "p4", PodIPs: []corev1.PodIP{{IP: "p4"}, {IP: "p6"}}, HostIP: "h4", HostIPs: []corev1.HostIP{{IP: "h4"}, {IP: "h6"}}},
	}
	for field, want := range map[string]string{
		"metadata.name": "pod", "metadata.namespace": "team", "metadata.uid": "uid",
		"metadata.labels['a/b']": "label", "metadata.annotations['a/b']": "note", "metadata.labels['none']": "",
		"spec.nodeName": "node", "spec.serviceAccountName": "account",
		"status.podIP": "p4", "status.podIPs": "p4,p6", "status.hostIP": "h4", "status.hostIPs": "h4,h6",
	} {
		v := testutil.Must(newWorld(t, `env: [{name: A, valueFrom: {fieldRef: {fieldPath: "`+field+`"}}}, {name: B, value: $(A)!}]`, nil).resolve())
		first, second := v.Request(pod, &v1.Limits{}), v.Request(&corev1.Pod{}, &v1.Limits{})
		check(t, field, map[string]string{"A": want, "B": want + "!"}, first.Env)
		check(t, field+" of another pod", map[string]string{"A": "", "B": "!"}, second.Env)
	}
}

package executor

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/track"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func fissionEnvironment() *v1.Environment {
	env := environment("fission: {keepArchive: true, env: [{name: A, value: image}, {name: B, value: image}]}")
	env.Spec.Runtime = v1.RuntimeFission
	return env
}

func TestFissionPods(t *testing.T) {
	checkGolden(t, "fission-warm-pod", warmPod(fissionEnvironment()))
	fn := function(`executor: deployment, environment: node, handler: lib/a.run, secrets: [{name: db}], env: [{name: B, value: own}],
		source: {archive: {url: 'https://example.com/$(A).zip', secretRef: {name: access}}}`)
	w := testutil.Must(resolve(t, fissionEnvironment(), fn))
	checkGolden(t, "fission-deployment", MakeDeployment(track.Main(fn), w, 1))
	testutil.Check(t, "The ConfigMap of code that is downloaded", nil, w.Code)
}

func TestFissionOnThePool(t *testing.T) {
	w := testutil.Must(resolve(t, fissionEnvironment(), function(pooled+"secrets: [{name: db}, {name: db, mountPath: /secrets/own}], configMaps: [{name: flags}]")))
	request, value := w.Request(&corev1.Pod{}, &v1.Limits{}), []byte("hunter2")
	testutil.Check(t, "Secrets", claim.Files{"team/db/key": value, "own/key": value}, request.Secrets)
	testutil.Check(t, "ConfigMaps", claim.Files{"team/flags/key": value}, request.Configs)

	for _, variables := range []string{"env: [{name: A}]", "envFrom: [{secretRef: {name: db}}]"} {
		_, err := resolve(t, fissionEnvironment(), function(pooled+variables))
		if fault, ok := errors.AsType[*problem.Error](err); !ok || fault.Reason != v1.ReasonVariablesUnsupported {
			t.Errorf("With %s, the error is %v", variables, err)
		}
	}
}

package version

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// Clusters hold revisions like the one in testdata, so that file must never change. If its name
// does, an upgrade replaces the pods of every function.
func TestFormat1(t *testing.T) {
	var stored appsv1.ControllerRevision
	check(t, "Unmarshal()", nil, json.Unmarshal(testutil.Must(os.ReadFile("testdata/format-1.json")), &stored))
	w := newWorld(t, `executor: pool, environment: node, source: {inline: {index.js: hello}}, handler: "index.js:default",
		env: [{name: A, value: a}], secrets: [{name: db}], protocol: http1, timeout: 90s, scaling: {minPods: 1}`, nil)

	check(t, "Open()", &Snapshot{
		Name: "hello-564dfc58cf", Format: 1, Code: claim.Files{"index.js": []byte("hello")},
		Spec: v1.FunctionSpec{
			Executor: v1.ExecutorPool, Environment: "node", Handler: "index.js:default",
			Env: []corev1.EnvVar{{Name: "A", Value: "a"}}, Secrets: []v1.Mount{{Name: "db"}},
			TrafficSpec: v1.TrafficSpec{Protocol: v1.ProtocolHTTP1, Timeout: "90s"},
		},
	}, testutil.Must(Open(&stored)))
	check(t, "The metadata of the same revision today", stored.ObjectMeta, w.revision().ObjectMeta)
}

func TestUnreadableRevision(t *testing.T) {
	for _, data := range []string{"", "{", "{}", `{"format": 2}`} {
		_, err := Open(&appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: []byte(data)}})
		if fault := new(problem.Error); !errors.As(err, &fault) || fault.Reason != "RevisionUnreadable" {
			t.Errorf("Open(%q) = %v", data, err)
		}
	}
}

func TestRevisionsOfTheLongestNameFitALabel(t *testing.T) {
	w := newWorld(t, "source: {inline: {a: old}}, scaling: {minPods: 1}", nil)
	w.fn.Name = strings.Repeat("a", 63)
	before := w.fn.DeepCopy()
	old := w.revision().Name
	check(t, "The Function", before, w.fn)
	check(t, "Faults in "+old, nil, validation.IsValidLabelValue(old))
	if w.fn.Spec.Source.Inline["a"] = "new"; w.revision().Name == old {
		t.Error("New code has the old name", old)
	}
}

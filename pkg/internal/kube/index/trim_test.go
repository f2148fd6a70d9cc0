package index

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

func TestTrim(t *testing.T) {
	const applied = corev1.LastAppliedConfigAnnotation
	for name, test := range map[string]struct {
		obj       metav1.Object
		has, want map[string]string
	}{
		"a Function":                         {&v1.Function{}, map[string]string{applied: "{}"}, nil},
		"a Function with other annotations":  {&v1.Function{}, map[string]string{applied: "{}", "a": "b"}, map[string]string{"a": "b"}},
		"a ConfigMap, which is written back": {&corev1.ConfigMap{}, map[string]string{applied: "{}"}, map[string]string{applied: "{}"}},
	} {
		test.obj.SetAnnotations(test.has)
		test.obj.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "kubectl"}})
		if trim(test.obj); test.obj.GetManagedFields() != nil {
			t.Errorf("%s: trim() left %v", name, test.obj.GetManagedFields())
		}
		if diff := cmp.Diff(test.want, test.obj.GetAnnotations()); diff != "" {
			t.Errorf("%s: annotations (-want, +got):\n%s", name, diff)
		}
	}
}

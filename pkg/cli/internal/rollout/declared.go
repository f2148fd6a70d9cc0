package rollout

import (
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/pkg/kmap"

	"stoke.dev/stoke/pkg/internal/kube/child"
)

// These annotations are on each object that comes from a stoke.yaml. They list the keys of the labels and annotations that
// the file gave it, so that a later deploy can remove those that the file has lost, and leave other tools' alone.
const (
	declaredLabelsKey      = AnnotationPrefix + "declared-labels"
	declaredAnnotationsKey = AnnotationPrefix + "declared-annotations"
)

// IsDeclared reports whether an object comes from a stoke.yaml.
func IsDeclared(obj metav1.Object) bool {
	_, isDeclared := obj.GetAnnotations()[declaredLabelsKey]
	return isDeclared
}

// DeclareMetadata gives have the labels and annotations of want, in place of those that an earlier file gave it.
func DeclareMetadata(have, want metav1.Object) {
	replace := func(current, wanted map[string]string, recordKey string) map[string]string {
		return kmap.Union(kmap.ExcludeKeyList(current, strings.Fields(have.GetAnnotations()[recordKey])), wanted)
	}
	keysOf := func(m map[string]string) string { return strings.Join(sets.List(sets.KeySet(m)), " ") }
	records := map[string]string{declaredLabelsKey: keysOf(want.GetLabels()), declaredAnnotationsKey: keysOf(want.GetAnnotations())}
	labels, annotations := replace(have.GetLabels(), want.GetLabels(), declaredLabelsKey), replace(have.GetAnnotations(), want.GetAnnotations(), declaredAnnotationsKey)
	have.SetLabels(labels)
	have.SetAnnotations(kmap.Union(annotations, records))
}

// declare gives have the whole spec of want, and its labels and annotations.
func declare(have, want child.Object) {
	DeclareMetadata(have, want)
	specOf := func(obj any) reflect.Value { return reflect.ValueOf(obj).Elem().FieldByName("Spec") }
	specOf(have).Set(specOf(want.DeepCopyObject()))
}

// ExportMetadata returns an object's name, and the labels and annotations that a stoke.yaml gave it.
func ExportMetadata(obj metav1.Object) metav1.ObjectMeta {
	declared := func(all map[string]string, recordKey string) map[string]string {
		keys := sets.New(strings.Fields(obj.GetAnnotations()[recordKey])...)
		return kmap.Filter(all, func(key string) bool { return !keys.Has(key) })
	}
	return metav1.ObjectMeta{Name: obj.GetName(), Labels: declared(obj.GetLabels(), declaredLabelsKey), Annotations: declared(obj.GetAnnotations(), declaredAnnotationsKey)}
}

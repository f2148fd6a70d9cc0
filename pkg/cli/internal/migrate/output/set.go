// Package output collects what the converters make, and lets through only what a cluster would take.
package output

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"knative.dev/pkg/webhook/resourcesemantics"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
)

const (
	// etcd takes 1.5 MiB, which must also hold the status and the record of the fields' managers.
	maxObjectBytes = 1440 << 10

	// A plain kubectl apply copies the object into an annotation.
	maxPlainApplyBytes = validation.TotalAnnotationSizeLimitB - 4<<10
)

// kindOrder is the order of the output: each kind comes before the kinds that refer to it.
var kindOrder = []string{
	"ServiceAccount", "Role", "RoleBinding", "Secret", "ConfigMap", "Environment", "Function", "HTTPTrigger", "TimeTrigger", "EventTrigger", "Canary",
}

// Object is one of Stoke's kinds, or one of Kubernetes' own that is in kindOrder.
type Object interface {
	metav1.Object
	runtime.Object
}

// Set is the result of an import.
type Set struct {
	*Index
	objects []Object
	hints   sets.Set[string]
	names   map[nameRequest]string
	taken   sets.Set[identity]
}

// NewSet returns an empty Set.
func NewSet(index *Index) *Set {
	return &Set{Index: index, hints: sets.New[string](), names: map[nameRequest]string{}, taken: sets.New[identity]()}
}

// Add adds the objects that were made from a document. It adds none of them if the document is skipped or any object is
// invalid.
func (s *Set) Add(from *input.Document, objects ...Object) {
	if from.Skipped() {
		return
	}
	for _, object := range objects {
		kind, version := reflect.TypeOf(object).Elem().Name(), v1.SchemeGroupVersion
		switch object.(type) {
		case *corev1.ConfigMap, *corev1.Secret, *corev1.ServiceAccount:
			version = corev1.SchemeGroupVersion
		case *rbacv1.Role, *rbacv1.RoleBinding:
			version = rbacv1.SchemeGroupVersion
		}
		object.GetObjectKind().SetGroupVersionKind(version.WithKind(kind))
		if problem := cmp.Or(invalid(object), s.unfit(object)); problem != "" {
			from.Root.Skip("Stoke would refuse its %s: %s; change that, and import it again", kind, problem)
			return
		}
	}
	s.objects = append(s.objects, objects...)
}

// invalid returns the reason why the API server or the webhook would reject an object, or "". It sets the defaults on a
// copy, because they must not be printed.
func invalid(object Object) string {
	errs := validation.ValidateObjectMetaAccessor(object, object.GetNamespace() != "", validation.NameIsDNSSubdomain, field.NewPath("metadata"))
	if len(errs) > 0 {
		return slices.MinFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) }).Error()
	}
	if own, ok := object.DeepCopyObject().(resourcesemantics.GenericCRD); ok {
		own.SetDefaults(context.Background())
		if err := own.Validate(context.Background()); err != nil {
			return strings.ReplaceAll(err.Error(), "\n", "; ")
		}
	}
	return ""
}

func (s *Set) unfit(object Object) string {
	text, err := json.Marshal(object)
	if err != nil {
		return err.Error()
	}
	if len(text) > maxObjectBytes {
		return "it is larger than the 1.4 MiB that Kubernetes can store"
	}
	if len(text) > maxPlainApplyBytes {
		s.Hint("an object is too large for a plain kubectl apply; use kubectl apply --server-side")
	}
	return ""
}

// Hint records a note that would be the same for many objects, and is given once.
func (s *Set) Hint(message string) { s.hints.Insert(message) }

// Hints returns the recorded hints, sorted.
func (s *Set) Hints() []string { return slices.Sorted(maps.Keys(s.hints)) }

// Objects returns the objects in an order that does not depend on the input's order.
func (s *Set) Objects() []Object {
	rank := func(o Object) int { return slices.Index(kindOrder, o.GetObjectKind().GroupVersionKind().Kind) }
	return slices.SortedFunc(slices.Values(s.objects), func(a, b Object) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
	})
}

// Duration writes a length of time as a person would: 2m, not 2m0s.
func Duration(length time.Duration) v1.Duration {
	return v1.Duration(strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(length.String()))
}

package labels

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

func TestFiltersSeeThroughTombstones(t *testing.T) {
	owned := func(apiVersion, kind string, controller bool) metav1.ObjectMeta {
		return metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Controller: &controller}}}
	}
	warm, ofFunction := metav1.ObjectMeta{Namespace: "team", Labels: map[string]string{RoleKey: RoleWarm}}, OwnedBy(&v1.Function{})
	for _, test := range []struct {
		name   string
		filter func(any) bool
		meta   metav1.ObjectMeta
		want   bool
	}{
		{"the role", HasRole(RoleWarm), warm, true},
		{"another role", HasRole(RoleServing), warm, false},
		{"the namespace", InNamespace("team"), warm, true},
		{"another namespace", InNamespace("other"), warm, false},
		{"the owner's kind", ofFunction, owned("stoke.dev/v1", "Function", true), true},
		{"in another version", ofFunction, owned("stoke.dev/v2", "Function", true), true},
		{"in another group", ofFunction, owned("fission.io/v1", "Function", true), false},
		{"another kind", ofFunction, owned("stoke.dev/v1", "Environment", true), false},
		{"an owner that does not control", ofFunction, owned("stoke.dev/v1", "Function", false), false},
	} {
		t.Run(test.name, func(t *testing.T) {
			obj := &v1.ServerlessService{ObjectMeta: test.meta}
			for _, event := range []any{obj, cache.DeletedFinalStateUnknown{Obj: obj}} {
				if got := test.filter(event); got != test.want {
					t.Errorf("filter(%T) = %t, want %t", event, got, test.want)
				}
			}
			if test.filter(cache.DeletedFinalStateUnknown{}) {
				t.Error("An empty tombstone passed")
			}
		})
	}
}

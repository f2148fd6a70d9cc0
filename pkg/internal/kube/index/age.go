package index

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ByAge orders objects from the oldest. Kubernetes keeps whole seconds, so names break ties.
func ByAge[T metav1.Object](a, b T) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()),
		cmp.Compare(a.GetName(), b.GetName()),
	)
}

// FirstUser settles who has something that only one can. A claimant that holds it already keeps it, so an
// old object cannot take it by an edit; among newcomers, the oldest wins.
func FirstUser[T metav1.Object](self T, claimants []T, holds func(T) bool) T {
	holders := slices.DeleteFunc(slices.Clone(claimants), func(claimant T) bool { return !holds(claimant) })
	if len(holders) == 0 {
		holders = slices.Concat(claimants, []T{self})
	}
	return slices.MinFunc(holders, ByAge)
}

// FirstAllowedUser is FirstUser for what spans namespaces: a claimant in one that is not allowed has no say.
func FirstAllowedUser[T metav1.Object](self T, claimants []T, allows func(namespace string) bool, holds func(T) bool) T {
	return FirstUser(self, slices.DeleteFunc(slices.Clone(claimants), func(claimant T) bool { return !allows(claimant.GetNamespace()) }), holds)
}

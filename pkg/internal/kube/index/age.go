package index

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ByAge orders objects oldest first. Creation times have only whole seconds, so namespaces and names break ties.
func ByAge[T metav1.Object](a, b T) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(a.GetNamespace(), b.GetNamespace()),
		cmp.Compare(a.GetName(), b.GetName()),
	)
}

// FirstUser decides which object gets a resource that only one object can have. A claimant that already
// holds the resource keeps it, so that an older object cannot be edited to take it away. If no claimant
// holds it, the oldest of the claimants and self wins.
func FirstUser[T metav1.Object](self T, claimants []T, holds func(T) bool) T {
	holders := slices.DeleteFunc(slices.Clone(claimants), func(claimant T) bool { return !holds(claimant) })
	if len(holders) == 0 {
		holders = slices.Concat(claimants, []T{self})
	}
	return slices.MinFunc(holders, ByAge)
}

// FirstAllowedUser is FirstUser for a resource that is shared between namespaces. It ignores claimants
// in namespaces that are not allowed.
func FirstAllowedUser[T metav1.Object](self T, claimants []T, allows func(namespace string) bool, holds func(T) bool) T {
	return FirstUser(self, slices.DeleteFunc(slices.Clone(claimants), func(claimant T) bool { return !allows(claimant.GetNamespace()) }), holds)
}

// Package triggers is the command line's table of the kinds that send calls to a function. The commands deploy,
// describe and delete go through Kinds, so a new kind needs one file here, and its flags.
package triggers

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"knative.dev/pkg/apis"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/kube"
	"stoke.dev/stoke/pkg/internal/kube/child"
)

// Kinds are in the order in which describe shows them.
var Kinds = []*Kind{Routes, Canaries, Schedules, Events}

// Object is an object of any of the Kinds.
type Object interface {
	child.Object
	duckv1.KRShaped
	apis.Defaultable
	apis.Validatable
}

// Kind is one row of the table.
type Kind struct {
	// Name is the kind, as a manifest has it, and New returns an empty object of it.
	Name string
	New  func() Object

	// Heading is what describe calls the objects.
	Heading string

	// API returns the client of the kind, in the given client's namespace.
	API func(*kube.Client) API

	// Targets returns the targets that an object's spec names, at any weight.
	Targets func(Object) []v1.Target

	// IsShownFor, if set, says whether describe shows an object for a function that is not among its Targets.
	IsShownFor func(obj Object, function string) bool

	// Describe returns an object's line in the description of a function.
	Describe func(obj Object, fn *v1.Function, now time.Time) string

	// Deployed is nil for a kind that deploy never makes.
	Deployed *Deployed
}

// Deployed is what deploy needs to know of a kind that it makes.
type Deployed struct {
	// Summary returns what the flags have asked for, as in "the schedule @daily".
	Summary func(Object) string

	// Update puts what the flags have asked for on an object that exists. Whatever no flag can set is kept, unless reset is true.
	Update func(have, want Object, reset bool)

	// FlagsListAll says that a deploy's flags list every object of the kind, so that it deletes the others. Otherwise they
	// describe a single object, and any that a user has copied from it stays.
	FlagsListAll bool

	// HowToSkip tells a user how to deploy without creating an object of this kind.
	HowToSkip string
}

// Naming returns the objects that have a function among their targets, whoever made them.
func (k *Kind) Naming(ctx context.Context, client *kube.Client, function string) ([]Object, error) {
	all, err := k.API(client).List(ctx, metav1.ListOptions{})
	return slices.DeleteFunc(all, func(obj Object) bool { return !k.Names(obj, function) }), err
}

// ShownFor returns the objects that belong in the description of a function.
func (k *Kind) ShownFor(ctx context.Context, client *kube.Client, function string) ([]Object, error) {
	all, err := k.API(client).List(ctx, metav1.ListOptions{})
	return slices.DeleteFunc(all, func(obj Object) bool {
		return !k.Names(obj, function) && (k.IsShownFor == nil || !k.IsShownFor(obj, function))
	}), err
}

// Names reports whether an object has the function among its targets.
func (k *Kind) Names(obj Object, function string) bool {
	return slices.ContainsFunc(k.Targets(obj), func(t v1.Target) bool { return kube.IsFunction(t, function) })
}

// HasOtherTargets reports whether an object sends calls to anything but the function.
func (k *Kind) HasOtherTargets(obj Object, function string) bool {
	return slices.ContainsFunc(k.Targets(obj), func(t v1.Target) bool { return !kube.IsFunction(t, function) })
}

// ProblemOf returns a remark on an object that is not ready, unless that only repeats the function's own trouble.
func ProblemOf(obj Object, fn *v1.Function) string {
	if ready := v1.Readiness(obj); !ready.IsTrue() && ready.Reason != v1.Readiness(fn).Reason {
		return fmt.Sprintf(" (%s: %s)", ready.Reason, ready.Message)
	}
	return ""
}

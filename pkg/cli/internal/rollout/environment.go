package rollout

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// declaredByKey names the function whose stoke.yaml sets an Environment's spec. Functions share Environments, and two
// files that disagreed would otherwise undo each other at every deploy.
const declaredByKey = AnnotationPrefix + "declared-by"

// IsDeclaredBy reports whether a function's stoke.yaml has set an Environment's spec.
func IsDeclaredBy(env *v1.Environment, function string) bool {
	return env.Annotations[declaredByKey] == function
}

// PutEnvironment creates an Environment, and leaves alone one that exists.
func (w Writer) PutEnvironment(ctx context.Context, env *v1.Environment) error {
	markOurs(env)
	_, isNew, err := put(ctx, w.Stoke.Environments(w.Namespace), env, func(*v1.Environment) error { return nil })
	if isNew && err == nil {
		w.Progress.Printf("Created the Environment %s, whose warm pods the namespace's functions share", env.Name)
	}
	return err
}

// CheckEnvironment returns an error if DeclareEnvironment would overwrite someone else's settings.
func (w Writer) CheckEnvironment(ctx context.Context, function string, want *v1.Environment) error {
	have, err := w.Stoke.Environments(w.Namespace).Get(ctx, want.Name, metav1.GetOptions{})
	if err != nil || hasSpec(have, want) {
		return ignoreMissing(err)
	}
	if other := have.Annotations[declaredByKey]; other != "" && other != function {
		return fmt.Errorf("the Environment %q has other settings, from the stoke.yaml of %s; change them there, or rename this Environment, or take it over with --force", want.Name, other)
	}
	if !IsDeclaredBy(have, function) && (!IsOurs(have) || have.Generation > 1) {
		return fmt.Errorf("the Environment %q has other settings, which stoke deploy did not make; rename this Environment, or take it over with --force", want.Name)
	}
	return nil
}

func hasSpec(have, want *v1.Environment) bool {
	want = want.DeepCopy()
	want.SetDefaults(context.Background())
	return equality.Semantic.DeepEqual(have.Spec, want.Spec)
}

// DeclareEnvironment creates or updates the Environment of a function's stoke.yaml. One that has the same spec already,
// and belongs to someone else, is used as it is.
func (w Writer) DeclareEnvironment(ctx context.Context, function string, want *v1.Environment) error {
	var verb string
	_, isChanged, err := put(ctx, w.Stoke.Environments(w.Namespace), want, func(have *v1.Environment) error {
		if verb = "Updated"; have.UID == "" {
			verb = "Created"
		} else if !IsDeclaredBy(have, function) && hasSpec(have, want) {
			return nil
		}
		declare(have, want)
		markOurs(have)
		have.Annotations[declaredByKey] = function
		return nil
	})
	if isChanged && err == nil {
		w.Progress.Printf("%s the Environment %s", verb, want.Name)
	}
	return err
}

// IsSharedEnvironment reports whether any function but the given one names an Environment.
func (w Writer) IsSharedEnvironment(ctx context.Context, name, function string) (bool, error) {
	functions, err := w.Stoke.Functions(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(functions.Items, func(fn v1.Function) bool { return fn.Name != function && fn.Spec.Environment == name }), nil
}

// PruneEnvironments deletes the Environments that a function's stoke.yaml once had, unless some function still uses them.
func (w Writer) PruneEnvironments(ctx context.Context, function string) error {
	environments, err := w.Stoke.Environments(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	names := sets.New[string]()
	for _, env := range environments.Items {
		if IsDeclaredBy(&env, function) {
			names.Insert(env.Name)
		}
	}
	return w.removeUnusedEnvironments(ctx, names, function)
}

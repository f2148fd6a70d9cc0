package rollout

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"knative.dev/pkg/kmap"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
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

// CheckEnvironment returns an error if DeclareEnvironment would change what someone else has set, or depends on.
func (w Writer) CheckEnvironment(ctx context.Context, function string, want *v1.Environment) error {
	have, err := w.Stoke.Environments(w.Namespace).Get(ctx, want.Name, metav1.GetOptions{})
	if err != nil || hasSpec(have, want) || IsDeclaredBy(have, function) {
		return ignoreMissing(err)
	}
	others, err := w.OtherUsersOf(ctx, want.Name, function)
	var obstacle string
	switch owner := have.Annotations[declaredByKey]; {
	case err != nil:
		return err
	case slices.Contains(others, owner):
		obstacle = "has other settings, from the stoke.yaml of " + owner
	case !isDeploysOwn(have):
		obstacle = "has other settings, which stoke deploy did not make"
	case len(others) > 0:
		obstacle = "has other settings, with which " + others[0] + " runs"
	default:
		return nil
	}
	return fmt.Errorf("the Environment %q %s; rename it in stoke.yaml, or take it over with --force", want.Name, obstacle)
}

// isDeploysOwn reports whether an Environment's spec is as some deploy left it, as far as can be told.
func isDeploysOwn(env *v1.Environment) bool {
	return IsOurs(env) && (env.Generation <= 1 || env.Annotations[declaredByKey] != "" || hasSpec(env, manifest.Environment(env.Name, env.Spec.Runtime)))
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

// ResetEnvironment returns an Environment that has left a stoke.yaml to the defaults, and frees it from that file.
func (w Writer) ResetEnvironment(ctx context.Context, standard *v1.Environment) error {
	_, _, err := put(ctx, w.Stoke.Environments(w.Namespace), standard, func(have *v1.Environment) error {
		declare(have, standard)
		have.Annotations = kmap.ExcludeKeys(have.Annotations, declaredByKey, declaredLabelsKey, declaredAnnotationsKey)
		markOurs(have)
		return nil
	})
	if err == nil {
		w.Progress.Printf("Returned the Environment %s to the defaults", standard.Name)
	}
	return err
}

// OtherUsersOf names the functions, other than the given one, that run in an Environment.
func (w Writer) OtherUsersOf(ctx context.Context, environment, function string) (names []string, _ error) {
	functions, err := w.Stoke.Functions(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, fn := range functions.Items {
		if fn.Name != function && fn.Spec.Environment == environment {
			names = append(names, fn.Name)
		}
	}
	return names, nil
}

// PruneEnvironments deletes the Environments that a function's stoke.yaml once had, except the one that it has now, and
// those that some function still uses.
func (w Writer) PruneEnvironments(ctx context.Context, function, current string) error {
	environments, err := w.Stoke.Environments(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	names := sets.New[string]()
	for _, env := range environments.Items {
		if IsDeclaredBy(&env, function) && env.Name != current {
			names.Insert(env.Name)
		}
	}
	return w.removeUnusedEnvironments(ctx, names)
}

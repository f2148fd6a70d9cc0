package scaffold

import (
	"context"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/deploy"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/cli/internal/rollout"
	"stoke.dev/stoke/pkg/cli/internal/settings"
	"stoke.dev/stoke/pkg/cli/internal/triggers"
	"stoke.dev/stoke/pkg/cli/internal/view"
)

// FromCluster returns the stoke.yaml with which a deploy would keep all of a function's settings, routes and schedules.
func FromCluster(ctx context.Context, w rollout.Writer, function string) (Files, error) {
	fn, err := w.Function(ctx, function)
	if err != nil {
		return nil, err
	}
	objects := []runtime.Object{deploy.Export(fn)}
	w.Progress.Printf("These are the settings in %s, and the file applies to every namespace; move what is only for this one to stoke.%[1]s.yaml", w.Namespace)
	if len(fn.Spec.Env) > 0 {
		w.Progress.Printf("The file has the values of the function's variables; move any that is secret to a Secret before you commit it")
	}
	if name := fn.Spec.Environment; name != "" {
		if env, err := w.Stoke.Environments(w.Namespace).Get(ctx, name, metav1.GetOptions{}); err == nil && rollout.IsDeclaredBy(env, function) {
			objects = append(objects, &v1.Environment{ObjectMeta: rollout.ExportMetadata(env), Spec: env.Spec})
		}
	}
	for _, kind := range triggers.Kinds {
		if kind.Deployed == nil {
			continue
		}
		parts, err := w.TriggersOf(ctx, kind, function)
		if err != nil {
			return nil, err
		}
		for _, part := range parts {
			objects = append(objects, bare(kind, part, manifest.DefaultRoute(w.Namespace, function)))
		}
	}
	var text strings.Builder
	text.WriteString(header)
	err = view.Manifests(&text, view.YAML, objects...)
	return Files{settings.FileName: text.String()}, err
}

// bare returns a trigger as a file has it. The default route is left blank, so that the file fits every namespace.
func bare(kind *triggers.Kind, stored triggers.Object, standard v1.HTTPTriggerSpec) triggers.Object {
	obj := kind.New()
	fields := reflect.ValueOf(obj).Elem()
	fields.FieldByName("ObjectMeta").Set(reflect.ValueOf(rollout.ExportMetadata(stored)))
	fields.FieldByName("Spec").Set(reflect.ValueOf(stored).Elem().FieldByName("Spec"))
	if route, ok := obj.(*v1.HTTPTrigger); ok && route.Spec.Host == "" && route.Spec.Prefix == standard.Prefix && route.Spec.StripPrefix {
		route.Spec.Prefix, route.Spec.StripPrefix = "", false
	}
	return obj
}

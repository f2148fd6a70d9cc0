// Package settings reads stoke.yaml, which keeps a function's settings and triggers beside its code. The file holds
// ordinary Stoke objects, less what a deploy works out from the code. stoke.NAMESPACE.yaml is laid over it.
package settings

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/pkg/apis"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/cli/internal/triggers"
)

// FileName is the name of the file that every namespace shares.
const FileName = stem + ".yaml"

const (
	stem            = "stoke"
	functionKind    = "Function"
	environmentKind = "Environment"
)

var overlayName = regexp.MustCompile(`(?i)^stoke\..+\.ya?ml$`)

// fieldsFromCode are the fields of a Function's spec that a file must not have, each with the reason.
var fieldsFromCode = map[string]string{
	"source":     "a deploy takes the code from this folder",
	"start":      "a deploy takes it from the start script of package.json",
	"workingDir": "a deploy takes it from the folder that you name",
}

// Settings are the objects of one function, for one namespace. They are valid, and of their metadata they have only the
// name, the labels and the annotations.
type Settings struct {
	// Files are the paths that were read.
	Files []string

	// Overlays names the folder's files for one namespace, whichever that is.
	Overlays []string

	// Function has no source. It names the Environment, if there is one.
	Function    *v1.Function
	Environment *v1.Environment

	// Triggers has an entry, which may be empty, for each kind that a deploy makes.
	Triggers map[*triggers.Kind][]triggers.Object
}

// Exists reports whether a folder has a stoke.yaml.
func Exists(dir string) (bool, error) {
	path, err := findFile(dir, stem)
	return path != "", err
}

// Read returns the settings in a folder, or nil if it has none. An error names the file and the line.
func Read(dir, namespace string) (*Settings, error) {
	base, err := findFile(dir, stem)
	if err != nil {
		return nil, err
	}
	over, err := findFile(dir, stem+"."+namespace)
	switch {
	case err != nil || base == "" && over == "":
		return nil, err
	case base == "":
		return nil, fmt.Errorf("%s is laid over a %s, and there is none; add one, or rename the file", over, FileName)
	}

	s := &Settings{Triggers: map[*triggers.Kind][]triggers.Object{}}
	entries, _ := os.ReadDir(dir) // findFile has just read it.
	for _, entry := range entries {
		if overlayName.MatchString(entry.Name()) {
			s.Overlays = append(s.Overlays, entry.Name())
		}
	}
	var documents []document
	for _, path := range []string{base, over} {
		if path == "" {
			continue
		}
		more, err := readFile(path)
		if err != nil {
			return nil, err
		}
		if documents, err = mergeFiles(documents, more); err != nil {
			return nil, err
		}
		s.Files = append(s.Files, path)
	}
	if err := s.fill(documents, namespace); err != nil {
		return nil, err
	}
	return s, nil
}

// fill takes the Function first, since the other objects are checked against it.
func (s *Settings) fill(documents []document, namespace string) error {
	i := slices.IndexFunc(documents, func(doc document) bool { return doc.kind == functionKind })
	if i < 0 {
		return fmt.Errorf(`%s has no Function; add one, or remove the file and run "stoke init"`, s.Files[0])
	}
	for _, kind := range triggers.Kinds {
		if kind.Deployed != nil {
			s.Triggers[kind] = nil
		}
	}
	for _, doc := range slices.Concat(documents[i:i+1], documents[:i], documents[i+1:]) {
		obj, err := doc.object(namespace)
		if err != nil {
			return err
		}
		switch obj := obj.(type) {
		case *v1.Function:
			err = s.addFunction(doc, obj)
		case *v1.Environment:
			err = s.addEnvironment(doc, obj)
		default:
			err = s.addTrigger(doc, obj, namespace)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// object drops the status and the metadata that a cluster adds, so that the output of kubectl get can be pasted in.
func (d document) object(namespace string) (triggers.Object, error) {
	if own := d.text("metadata", "namespace"); own != "" && own != namespace {
		return nil, d.locate("metadata.namespace").errorf("the %s is for the namespace %q, and this deploy is to %q; remove the line, or give --namespace", d, own, namespace)
	}
	if problems := validation.IsDNS1123Subdomain(d.name()); len(problems) > 0 {
		return nil, d.locate("metadata.name").errorf("%q is no name; use lower-case letters, digits and hyphens", d.name())
	}
	plain := d.plain().(map[string]any)
	metadata := plain["metadata"].(map[string]any)
	text, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]},
		"spec":     plain["spec"],
	})
	obj := newObjects()[d.kind]
	if err == nil {
		err = json.Unmarshal(text, obj)
	}
	if err != nil {
		return nil, d.errorf("the %s cannot be read: %v", d, err)
	}
	if problems := metavalidation.ValidateLabels(obj.GetLabels(), field.NewPath("metadata", "labels")); len(problems) > 0 {
		return nil, d.locate("metadata.labels").errorf("%v", problems[0])
	}
	return obj, nil
}

func (s *Settings) addFunction(doc document, fn *v1.Function) error {
	if s.Function != nil {
		return doc.locate("metadata.name").errorf("the %s is a second one, after %q; give each function a folder of its own, and use the same name in every file", doc, s.Function.Name)
	}
	for name, advice := range fieldsFromCode {
		if spec := doc.fields["spec"]; spec != nil && spec.fields[name] != nil && !spec.fields[name].isNull() {
			return spec.fields[name].errorf("spec.%s does not belong in this file, since %s; remove it", name, advice)
		}
	}
	s.Function = fn

	// The code, or an image that a flag names, is not known yet.
	withCode, withImage := fn.DeepCopy(), fn.DeepCopy()
	withCode.Spec.Environment, withCode.Spec.Source.Inline = cmp.Or(fn.Spec.Environment, "any"), map[string]string{"any": ""}
	withImage.Spec.Image = cmp.Or(fn.Spec.Image, "any")
	if isForImage := fn.Spec.Executor == v1.ExecutorContainer || !reflect.ValueOf(fn.Spec.ContainerSpec).IsZero(); isForImage || doc.validate(withImage) == nil {
		return doc.validate(withImage)
	}
	return doc.validate(withCode)
}

func (s *Settings) addEnvironment(doc document, env *v1.Environment) error {
	switch spec := &s.Function.Spec; {
	case s.Environment != nil || cmp.Or(spec.Environment, env.Name) != env.Name:
		return doc.locate("metadata.name").errorf("the Function runs in the Environment %q, so nothing would use the %s; remove it", spec.Environment, doc)
	case spec.Image != "":
		return doc.errorf("the Function runs an image, so nothing would use the %s; remove it", doc)
	}
	s.Environment, s.Function.Spec.Environment = env, env.Name
	return doc.validate(env)
}

func (s *Settings) addTrigger(doc document, obj triggers.Object, namespace string) error {
	kind := triggers.Kinds[slices.IndexFunc(triggers.Kinds, func(kind *triggers.Kind) bool { return kind.Name == doc.kind })]
	// The default route differs from one namespace to the next, so a file that all of them share cannot spell it out.
	if route, ok := obj.(*v1.HTTPTrigger); ok && route.Spec.Host+route.Spec.Path+route.Spec.Prefix == "" {
		standard := manifest.DefaultRoute(namespace, s.Function.Name)
		route.Spec.Prefix = standard.Prefix
		if spec := doc.fields["spec"]; spec == nil || spec.fields["stripPrefix"] == nil {
			route.Spec.StripPrefix = standard.StripPrefix
		}
	}
	if err := doc.validate(obj); err != nil {
		return err
	}
	defaulted := obj.DeepCopyObject().(triggers.Object)
	if defaulted.SetDefaults(context.Background()); !kind.Names(defaulted, s.Function.Name) {
		return doc.locate("spec").errorf("the %s does not call the Function %q; name that as its target", doc, s.Function.Name)
	}
	s.Triggers[kind] = append(s.Triggers[kind], obj)
	return nil
}

// validate does what the webhook will, and locates the first mistake.
func (d document) validate(obj triggers.Object) error {
	obj = obj.DeepCopyObject().(triggers.Object)
	obj.SetDefaults(context.Background())
	mistakes := obj.Validate(context.Background()).Filter(apis.ErrorLevel).WrappedErrors()
	if len(mistakes) == 0 {
		return nil
	}
	return d.locate(cmp.Or(mistakes[0].Paths...)).errorf("the %s is not valid: %s", d, strings.ReplaceAll(mistakes[0].Error(), "\n", ", "))
}

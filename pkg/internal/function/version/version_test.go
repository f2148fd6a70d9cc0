package version

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/pod/claim"
	"stoke.dev/stoke/pkg/internal/testutil"
)

var errUnavailable = errors.New("unavailable")

// objects are a namespace's Secrets and ConfigMaps, by "Kind/name".
type objects map[string]map[string]string

func (o objects) Read(_ context.Context, kind references.Kind, name string) (references.Content, error) {
	object, exists := o[string(kind)+"/"+name]
	if name == "unavailable" {
		return nil, errUnavailable
	} else if !exists {
		return nil, nil
	}
	content := references.Content{}
	for key, value := range object {
		content[key] = []byte(value)
	}
	return content, nil
}

// world is all that goes into a version.
type world struct {
	fn            *v1.Function
	objects       objects
	key, template string
}

// newWorld takes the fields of a spec, as in a YAML flow mapping.
func newWorld(t *testing.T, spec string, o objects) *world {
	t.Helper()
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "hello", UID: "uid"}}
	check(t, "Parsing "+spec, nil, yaml.UnmarshalStrict([]byte("{spec: {"+spec+"}}"), fn))
	return &world{fn: fn, objects: o, key: "key", template: "template"}
}

func (w *world) revision() *appsv1.ControllerRevision {
	return testutil.Must(MakeRevision(context.Background(), w.objects, w.fn))
}

func (w *world) resolve() (*Version, error) {
	revision, err := MakeRevision(context.Background(), w.objects, w.fn)
	if err != nil {
		return nil, err
	}
	return Resolve(context.Background(), w.objects, []byte(w.key), w.fn, testutil.Must(Open(revision)), w.template)
}

// referring has every form of reference.
func referring(t *testing.T) *world {
	o := objects{"ConfigMap/code": {"index.js": "code"}}
	for _, name := range []string{"file", "key", "all", "pinned"} {
		o["Secret/"+name], o["ConfigMap/"+name] = map[string]string{"k": "secret-" + name}, map[string]string{"k": "config-" + name}
	}
	return newWorld(t, `source: {configMap: {name: code}}, handler: index.js,
		secrets: [{name: file}, {name: pinned, reload: false, mountPath: /secrets/a/b}, {name: later, optional: true}], configMaps: [{name: file}],
		env: [{name: S, valueFrom: {secretKeyRef: {name: key, key: k}}}, {name: C, valueFrom: {configMapKeyRef: {name: key, key: k}}}],
		envFrom: [{prefix: S_, secretRef: {name: all}}, {prefix: C_, configMapRef: {name: all}}]`, o)
}

func TestWhatChangesADigest(t *testing.T) {
	set := func(object, key string) func(*world) {
		return func(w *world) { w.objects[object] = map[string]string{key: "new"} }
	}
	annotate := func(key string) func(*world) {
		return func(w *world) { w.fn.Annotations = map[string]string{key: "now"} }
	}
	type changes struct{ Revision, Digest bool }
	for want, edits := range map[changes]map[string]func(*world){
		{false, false}: {
			"nothing":                 func(*world) {},
			"scaling":                 func(w *world) { w.fn.Spec.Scaling.MinPods = 3 },
			"async":                   func(w *world) { w.fn.Spec.Async = &v1.AsyncSpec{MaxAge: "1h"} },
			"the generation":          func(w *world) { w.fn.Generation++ },
			"an annotation":           annotate("note"),
			"an unrelated Secret":     set("Secret/other", "k"),
			"a Secret with no reload": set("Secret/pinned", "k"),
			"a key that is not used":  func(w *world) { w.objects["Secret/key"]["other"] = "new" },
		},
		{false, true}: {
			"a Secret's file":              set("Secret/file", "k"),
			"a Secret's variable":          set("Secret/key", "k"),
			"a Secret in envFrom":          set("Secret/all", "k"),
			"a ConfigMap's file":           set("ConfigMap/file", "k"),
			"a ConfigMap's variable":       set("ConfigMap/key", "k"),
			"a ConfigMap in envFrom":       set("ConfigMap/all", "k"),
			"an optional Secret's arrival": set("Secret/later", "k"),
			"a file's name":                func(w *world) { w.objects["Secret/file"] = map[string]string{"renamed": "secret-file"} },
			"a restart":                    annotate(stoke.RestartedAtAnnotationKey),
			"the template":                 func(w *world) { w.template = "new" },
			"the digest's key":             func(w *world) { w.key = "new" },
		},
		{true, true}: {
			"the code":             set("ConfigMap/code", "index.js"),
			"the handler":          func(w *world) { w.fn.Spec.Handler = "new" },
			"a recreated Function": func(w *world) { w.fn.UID = "new" },
		},
	} {
		for name, edit := range edits {
			w := referring(t)
			before := testutil.Must(w.resolve())
			edit(w)
			after := testutil.Must(w.resolve())
			check(t, name, want, changes{before.Revision != after.Revision, before.Digest != after.Digest})
		}
	}
}

func TestSecretInAPodVolumeChangesTheDigest(t *testing.T) {
	w := newWorld(t, "executor: container, image: app, pod: {volumes: [{name: a, secret: {secretName: db}}]}", objects{"Secret/db": {"k": "old"}})
	before := testutil.Must(w.resolve())
	w.objects["Secret/db"]["k"] = "new"
	if testutil.Must(w.resolve()).Digest == before.Digest {
		t.Error("The digest is unchanged")
	}
}

func TestRequest(t *testing.T) {
	v := testutil.Must(referring(t).resolve())
	check(t, "Request()", &claim.Request{
		Holder:  claim.Holder{Function: "hello", FunctionUID: "uid", Revision: v.Revision, Version: v.Digest},
		Entry:   claim.Entry{Handler: "index.js"},
		Env:     map[string]string{"S": "secret-key", "C": "config-key", "S_k": "secret-all", "C_k": "config-all"},
		Code:    claim.Files{"index.js": []byte("code")},
		Secrets: claim.Files{"file/k": []byte("secret-file"), "a/b/k": []byte("secret-pinned")},
		Configs: claim.Files{"file/k": []byte("config-file")},
		Hidden:  []string{"secret-all", "secret-key", "secret-file", "secret-pinned"},
		Timeout: time.Minute, CallTimeout: time.Second,
	}, v.Request(&corev1.Pod{}, &v1.Limits{StartTimeout: metav1.Duration{Duration: time.Minute}, Timeout: metav1.Duration{Duration: time.Second}}))
}

func TestRedact(t *testing.T) {
	w := newWorld(t, "secrets: [{name: db}], configMaps: [{name: db}]", objects{
		"Secret/db": {"lines": "first line\r\n  second line\n", "short": "yes"}, "ConfigMap/db": {"k": "plain"},
	})
	check(t, "Redact()", "[secret], [secret], yes, plain", testutil.Must(w.resolve()).Redact("second line, first line, yes, plain"))
}

func TestRevisionHoldsNoReferencedValue(t *testing.T) {
	w := referring(t)
	want := w.revision()
	maps.DeleteFunc(w.objects, func(name string, _ map[string]string) bool { return name != "ConfigMap/code" })
	check(t, "The revision with no Secret to read", want, w.revision())
	if bytes.Contains(want.Data.Raw, []byte("secret-")) {
		t.Errorf("The revision holds %s", want.Data.Raw)
	}
}

func missing(kind, name string) problem.Error {
	return problem.Error{Reason: kind + "Missing", Message: kind + ` "` + name + `" does not exist`, Missing: &v1.MissingInput{Kind: kind, Name: name}}
}

func TestProblems(t *testing.T) {
	o := objects{"Secret/db": {"binary": "hunter2\xff"}}
	variable := func(ref string) string { return "env: [{name: A, valueFrom: {secretKeyRef: {" + ref + "}}}]" }
	for spec, want := range map[string]problem.Error{
		"source: {configMap: {name: db}}":     missing("ConfigMap", "db"),
		"configMaps: [{name: db}]":            missing("ConfigMap", "db"),
		"secrets: [{name: a, reload: false}]": missing("Secret", "a"),
		"envFrom: [{secretRef: {name: a}}]":   missing("Secret", "a"),
		variable("name: a, key: k"):           missing("Secret", "a"),
		variable("name: db, key: k"):          {Reason: "KeyMissing", Message: `Secret "db" has no key "k"`},
		variable("name: db, key: binary"):     {Reason: "KeyNotText", Message: `key "binary" of Secret "db" is not UTF-8 text, so it can only be a file`},
	} {
		_, err := newWorld(t, spec, o).resolve()
		check(t, spec, error(&want), err)
	}
}

func TestFailedReadIsNotAMissingObject(t *testing.T) {
	for _, spec := range []string{
		"source: {configMap: {name: unavailable}}",
		"secrets: [{name: unavailable, optional: true}]",
		"envFrom: [{secretRef: {name: unavailable, optional: true}}]",
		"env: [{name: A, valueFrom: {secretKeyRef: {name: unavailable, key: k, optional: true}}}]",
	} {
		if _, err := newWorld(t, spec, nil).resolve(); !errors.Is(err, errUnavailable) {
			t.Errorf("With %s, the error is %v", spec, err)
		}
	}
}

func TestMountDir(t *testing.T) {
	check(t, "By default", "/secrets/db", MountDir(v1.Mount{Name: "db"}, "/secrets"))
	check(t, "With a mountPath", "/etc/db", MountDir(v1.Mount{Name: "db", MountPath: "/etc//db/"}, "/secrets"))
}

func check[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want, +got):\n%s", what, diff)
	}
}

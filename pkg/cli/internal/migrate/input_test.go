package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func plainEnvironment(metadata string) string {
	return "---\nkind: Environment\nmetadata: " + metadata + "\nspec: {version: 2, runtime: {image: img}}\n"
}

var good = map[string]string{"Environment/node": "kind: Environment"}

var inputRows = []row{{
	name:     "malformed YAML between good documents",
	input:    plainEnvironment("{name: first}") + "---\nkind: Function\nspec: a: b\n" + nodeEnvironment,
	want:     map[string]string{"Environment/first": "kind: Environment", "Environment/node": "kind: Environment"},
	problems: []string{"stdin:7: skipped: malformed YAML: mapping values are not allowed"},
}, {
	name: "a template", input: "a: {{ .Values.a }}\n{{- end }}\n" + nodeEnvironment, want: good,
	problems: []string{"import what it renders"},
}, {
	name: "Latin-1", input: "# caf\xe9 au lait\n" + nodeEnvironment, want: good,
	problems: []string{"save the file as UTF-8"},
}, {
	name: "one bad item of a list", want: good,
	input:    "kind: List\nitems:\n- 7\n- {kind: Function, metadata: {name: f}, spec: [1]}\n- {kind: Environment, metadata: {name: node}, spec: {runtime: {image: img}}}",
	problems: []string{"stdin:3: skipped: expected an object", "stdin:4: skipped: Function f: spec: expected keys with values"},
}, {
	name: "a typed list, whose items have no kind", want: good,
	input: "{apiVersion: fission.io/v1, kind: EnvironmentList, items: [{metadata: {name: node}, spec: {runtime: {image: img}}}]}",
}, {
	name: "an empty list", input: "{apiVersion: v1, kind: List, items: [], metadata: {resourceVersion: ''}}",
}, {
	name:  "anchors and merges",
	input: "kind: List\nitems:\n- &a {kind: Environment, metadata: {name: a}, spec: {runtime: {image: img}}}\n- {<<: *a, metadata: {name: b}}",
	want:  map[string]string{"Environment/b": "spec: {image: img}"},
}, {
	name: "an alias of itself", input: "a: &a [*a]\n" + nodeEnvironment, want: good,
	problems: []string{"nested more than 100 deep"},
}, {
	name: "aliases that multiply", want: good,
	input: "a: &a " + strings.Repeat("x", 1000) + "\nb: &b [" + strings.Repeat("*a,", 100) + "]\nc: &c [" + strings.Repeat("*b,", 100) +
		"]\nd: [" + strings.Repeat("*c,", 100) + "]\n" + nodeEnvironment,
	problems: []string{"more than 10 times as large"},
}, {
	name:     "a repeated key",
	input:    "kind: Environment\nmetadata: {name: node}\nspec:\n  poolsize: 1\n  version: 3\n  PoolSize: 2\n  runtime: {image: img}",
	want:     map[string]string{"Environment/node": "spec: {poolSize: 2}"},
	problems: []string{"stdin:4: lost: Environment node: spec.poolsize: is set again"},
}, {
	name:     "unknown fields at any depth",
	input:    service("{}", "{future: false, tolerations: [{key: a, efect: NoSchedule}], containers: [{image: img, env: [{name: A, vlaue: b}]}]}") + "extra: 1\n",
	want:     map[string]string{"Function/web": "spec: {pod: {tolerations: [{key: a}]}}"},
	problems: []string{"spec.template.spec.future:", "tolerations[0].efect:", "containers[0].env[0].vlaue:", "web: extra:"},
}, {
	name:     "values of the wrong type",
	input:    poolFunction("concurrency: many") + service("{}", "{containers: [{image: img, livenessProbe: {periodSeconds: soon}}]}"),
	want:     map[string]string{"Function/f": "null", "Function/web": "null"},
	problems: []string{`spec.concurrency: expected a whole number from 0 to 2147483647, not "many"`, "livenessProbe: periodSeconds cannot be of the type string"},
}, {
	name:  "quotes where there should be none, and the reverse",
	input: poolFunction(`concurrency: "7"`) + service("{}", "{containers: [{image: img, args: [80], env: [{name: PORTS, value: 8080}]}]}"),
	want:  map[string]string{"Function/f": "spec: {scaling: {maxPods: 7}}", "Function/web": `spec: {args: ["80"]}`},
}, {
	name: "what is not ours",
	input: "{apiVersion: v1, kind: Service, metadata: {name: s}}\n---\n{apiVersion: stoke.dev/v1, kind: Function, metadata: {name: f}}\n---\non: push\n" +
		"---\n{kind: Funtcion, metadata: {name: typo}}\n---\n{metadata: {name: kindless}}\n---\n{kind: Function}\n",
	notes:    []string{"Service s: not printed", "Function f: not printed", "not a manifest"},
	problems: []string{"Funtcion typo: has no apiVersion", "has no kind", "has no name"},
}, {
	name:     "an object that is defined twice",
	input:    nodeEnvironment + nodeEnvironment + plainEnvironment("{name: node, namespace: default}"),
	want:     map[string]string{"Environment/node": "spec: {fission: {version: 3}}"},
	problems: []string{"stdin:2 defines it too"},
}, {
	name: "names that are not valid here",
	input: plainEnvironment("{name: py3.9}") + plainEnvironment("{name: py3-9}") + plainEnvironment("{name: 1st Café}") +
		plainEnvironment("{name: "+strings.Repeat("n", 70)+"}") + codePackage + function("environment: {name: py3.9}"),
	want: map[string]string{
		"Environment/py3-9": "kind: Environment", "Environment/fn-1st-cafe": "kind: Environment",
		"Environment/py3-9-534ed2": "kind: Environment", "Function/f": "spec: {environment: py3-9-534ed2}",
	},
	notes: []string{"is named py3-9-534ed2, since another object has that name", "is named " + strings.Repeat("n", 56) + "-"},
}, {
	name:  "one name on both platforms",
	input: poolFunction("") + strings.Replace(service("{}", "{containers: [{image: img}]}"), "name: web", "name: f", 1),
	want:  map[string]string{"Function/f": "spec: {environment: node}"},
	notes: []string{"Service f: its Function is named f-"},
}, {
	name: "labels are the user's, less the tools' records",
	input: plainEnvironment("{name: node, labels: {team: a}, annotations: {fission-uid: u, note: b}}") +
		plainEnvironment("{name: bad, labels: {team: a b}}"),
	want:     map[string]string{"Environment/node": "metadata: {labels: {team: a}, annotations: {note: b, fission-uid: null}}", "Environment/bad": "null"},
	problems: []string{"Stoke would refuse its Environment: metadata.labels"},
}, {
	name:     "an object that Kubernetes cannot store",
	input:    service("{}", "{containers: [{image: img, args: ["+strings.Repeat("x", 1500<<10)+"]}]}"),
	problems: []string{"larger than the 1.4 MiB"},
}}

func TestInput(t *testing.T) { run(t, inputRows) }

func TestFolder(t *testing.T) {
	dir := folder(t, map[string]string{
		"specs/.specignore":          "\ufeff*.draft.yaml\r\nold/\r\n!keep.draft.yaml\r\n",
		"specs/a.draft.yaml":         "[",
		"specs/old/b.yaml":           "[",
		"specs/keep.draft.yaml":      plainEnvironment("{name: kept}"),
		"specs/deep er/É.YML":        plainEnvironment("{name: deep}"),
		"specs/env.json":             `{"kind": "Environment", "metadata": {"name": "json"}, "spec": {"runtime": {"image": "img"}}}`,
		"specs/README":               "[",
		"tsconfig.json":              "// [",
		"node_modules/x/.travis.yml": "[",
	})
	testutil.Must(0, os.Symlink("nowhere", filepath.Join(dir, "dangling.yaml")))
	testutil.Must(0, os.Symlink(".", filepath.Join(dir, "loop")))
	row{
		want:     map[string]string{"Environment/kept": "kind: Environment", "Environment/deep": "kind: Environment", "Environment/json": "kind: Environment"},
		problems: []string{"dangling.yaml: skipped: cannot be read"},
		notes:    []string{"loop: note: a link to a folder is not followed"},
	}.check(t, convertPaths(dir))
}

func TestSeveralNamespacesCannotMove(t *testing.T) {
	text := plainEnvironment("{name: e, namespace: a}") + plainEnvironment("{name: e, namespace: b}")
	if got := convertText(text, Options{}); len(got.Objects) != 2 {
		t.Errorf("Want one Environment in each namespace, got:\n%s%s", printed(got), told(got))
	}
	if _, err := Convert(testutil.Must(input.Read([]string{"-"}, strings.NewReader(text))), Options{Namespace: "c"}); err == nil {
		t.Error("Two objects of one name were moved to one namespace")
	}
}

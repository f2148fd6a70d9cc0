package migrate

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"knative.dev/pkg/webhook/resourcesemantics"
	"sigs.k8s.io/yaml"

	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
	"stoke.dev/stoke/pkg/cli/internal/view"
	"stoke.dev/stoke/pkg/internal/testutil"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func convertPaths(paths ...string) *Result {
	return testutil.Must(Convert(testutil.Must(input.Read(paths, nil)), Options{}))
}

func convertText(text string, options Options) *Result {
	return testutil.Must(Convert(testutil.Must(input.Read([]string{"-"}, strings.NewReader(text))), options))
}

func printed(r *Result) string {
	var text strings.Builder
	testutil.Must(0, view.Manifests(&text, view.YAML, r.Objects...))
	return text.String()
}

func told(r *Result) string {
	var text strings.Builder
	for _, finding := range r.Findings {
		fmt.Fprintln(&text, "#", finding)
	}
	return text.String()
}

// row is a test case: an input, and the objects and findings that it must produce.
type row struct {
	name, input string
	options     Options

	// want maps Kind/name to the fields that the object must have. A null field must be absent, and a null object must not
	// be printed.
	want map[string]string

	// problems has a substring of each finding that is not a note, in order. Each of notes must be found among the notes.
	problems, notes []string
}

func run(t *testing.T, rows []row) {
	t.Helper()
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) { r.check(t, convertText(r.input, r.options)) })
	}
}

func (r row) check(t *testing.T, result *Result) {
	t.Helper()
	objects := map[string]any{}
	for _, object := range result.Objects {
		objects[object.GetObjectKind().GroupVersionKind().Kind+"/"+testutil.Must(meta.Accessor(object)).GetName()] = generic(string(testutil.Must(yaml.Marshal(object))))
	}
	for name, fields := range r.want {
		want := generic(fields)
		if diff := cmp.Diff(want, narrow(objects[name], want)); diff != "" {
			t.Errorf("%s (-want +got):\n%s\n%s%s", name, diff, printed(result), told(result))
		}
	}
	problems := slices.DeleteFunc(slices.Clone(result.Findings), func(f input.Finding) bool { return f.Level == input.Note })
	if !slices.EqualFunc(problems, r.problems, func(f input.Finding, part string) bool { return strings.Contains(f.String(), part) }) {
		t.Errorf("Want the problems %q, got:\n%s", r.problems, told(result))
	}
	for _, note := range r.notes {
		if !strings.Contains(told(result), note) {
			t.Errorf("Want the note %q, got:\n%s", note, told(result))
		}
	}
}

func generic(text string) (value any) {
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

// narrow keeps the keys that shape has.
func narrow(value, shape any) any {
	entries, isMap := value.(map[string]any)
	keys, _ := shape.(map[string]any)
	if !isMap || keys == nil {
		return value
	}
	kept := map[string]any{}
	for key := range keys {
		kept[key] = narrow(entries[key], keys[key])
	}
	return kept
}

// folder writes files, and returns their folder. Its name has all that a path or a pattern might trip over.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "café [old] app")
	for name, text := range files {
		file := filepath.Join(dir, name)
		testutil.Must(0, os.MkdirAll(filepath.Dir(file), 0o755))
		mode := os.FileMode(0o644)
		if strings.HasPrefix(text, "#!") {
			mode = 0o755
		}
		testutil.Must(0, os.WriteFile(file, []byte(text), mode))
	}
	return dir
}

var samples = []string{"fission-spec", "fission-dump.yaml", "knative.yaml"}

func TestSamples(t *testing.T) {
	for _, sample := range samples {
		t.Run(sample, func(t *testing.T) {
			result := convertPaths(filepath.Join("testdata", sample))
			got, golden := printed(result)+told(result), filepath.Join("testdata", strings.TrimSuffix(sample, ".yaml")+".golden")
			if *update {
				testutil.Must(0, os.WriteFile(golden, []byte(got), 0o644))
			}
			if diff := cmp.Diff(string(testutil.Must(os.ReadFile(golden))), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOrderOfFilesDoesNotMatter(t *testing.T) {
	files := testutil.Must(filepath.Glob("testdata/fission-spec/specs/*"))
	slices.Reverse(files)
	if diff := cmp.Diff(printed(convertPaths("testdata/fission-spec")), printed(convertPaths(append(files, files[0])...))); diff != "" {
		t.Errorf("(-folder +files):\n%s", diff)
	}
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	for _, sample := range samples[1:] {
		clean := string(testutil.Must(os.ReadFile(filepath.Join("testdata", sample))))
		windows := strings.ReplaceAll(clean, "\n", "\r\n")
		for name, text := range map[string]string{
			"CRLF":            windows,
			"BOM":             "\ufeff" + clean,
			"PowerShell":      testutil.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
			"JSON":            string(testutil.Must(yaml.YAMLToJSON([]byte(clean)))),
			"empty documents": "---\n# nothing\n--- # here\n" + clean + "...\n---\n\n---\n{}\n",
			"directive":       "%YAML 1.1\n---\n" + clean,
			"letter case":     strings.NewReplacer("concurrency:", "Concurrency:", "spec:", "SPEC:", "kind: Function", "Kind: function", "image:", "Image:", "httpGet:", "httpget:").Replace(clean),
		} {
			t.Run(sample+"/"+name, func(t *testing.T) {
				want, got := convertText(clean, Options{}), convertText(text, Options{})
				if diff := cmp.Diff(printed(want), printed(got)); diff != "" || len(got.Findings) != len(want.Findings) {
					t.Errorf("(-want +got):\n%s\n%s", diff, told(got))
				}
			})
		}
	}
}

// TestNoFieldIsDroppedInSilence adds an unknown key to each mapping of the samples in turn.
func TestNoFieldIsDroppedInSilence(t *testing.T) {
	// The manual lists these as dropped.
	dropped := regexp.MustCompile(`^(\w+\.status|Environment\.spec\.builder|HTTPTrigger\.spec\.ingressconfig|Package\.spec\.(environment|source))\b`)
	for _, sample := range samples[1:] {
		items := generic(string(testutil.Must(os.ReadFile(filepath.Join("testdata", sample))))).(map[string]any)["items"].([]any)
		convert := func() string {
			result := convertText(string(testutil.Must(json.Marshal(items))), Options{})
			return printed(result) + told(result)
		}
		before, tried := convert(), sets.New[string]()
		var visit func(path string, value any)
		visit = func(path string, value any) {
			switch value := value.(type) {
			case []any:
				for _, item := range value {
					visit(path, item)
				}
			case map[string]any:
				for key, child := range value {
					visit(path+"."+key, child)
				}
				// If a field is reported as a whole, its children need not be reported.
				kind, field, _ := strings.Cut(path, ".")
				if tried.Has(path) || dropped.MatchString(path) || kind == "Route" || strings.Contains(before, ": "+field+": ") {
					return
				}
				tried.Insert(path)
				value["novelty"] = "1"
				if convert() == before {
					t.Errorf("%s.novelty is neither printed nor reported", path)
				}
				delete(value, "novelty")
			}
		}
		for _, item := range items {
			visit(item.(map[string]any)["kind"].(string), item)
		}
	}
}

func FuzzConvert(f *testing.F) {
	for _, sample := range samples[1:] {
		f.Add(string(testutil.Must(os.ReadFile(filepath.Join("testdata", sample)))))
	}
	for _, r := range slices.Concat(inputRows, fissionRows, triggerRows, knativeRows) {
		if len(r.input) < 4<<10 {
			f.Add(r.input)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "archiveuploadspec") {
			t.Skip("It could name any file of this machine.")
		}
		result := convertText(text, Options{Domain: "example.com"})
		if again := convertText(text, Options{Domain: "example.com"}); printed(again)+told(again) != printed(result)+told(result) {
			t.Errorf("Two runs differ:\n%s%s\n%s%s", printed(result), told(result), printed(again), told(again))
		}
		seen := map[string]bool{}
		for _, object := range result.Objects {
			id := fmt.Sprintf("%T %s", object, testutil.Must(cache.ObjectToName(object)))
			if seen[id] {
				t.Error("Printed twice:", id)
			}
			seen[id] = true
			if own, ok := object.(resourcesemantics.GenericCRD); ok {
				if own.SetDefaults(context.Background()); own.Validate(context.Background()) != nil {
					t.Errorf("%s: %v", id, own.Validate(context.Background()))
				}
			}
		}
	})
}

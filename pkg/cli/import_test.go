package cli

import (
	"strings"
	"testing"
)

func TestImport(t *testing.T) {
	const (
		samples     = "internal/migrate/testdata/"
		environment = "{kind: Environment, metadata: {name: node}, spec: {version: 2, runtime: {image: img}}}"
	)
	for name, test := range map[string]struct {
		args                  []string
		stdin, stdout, stderr string
		code                  int
	}{
		"notes alone":       {args: []string{samples + "fission-spec"}, stdout: "kind: TimeTrigger", stderr: "note: "},
		"something lost":    {args: []string{samples + "fission-dump.yaml"}, code: exitIncomplete, stdout: "kind: Canary", stderr: "(10 converted, 0 skipped, 1 lost)"},
		"one bad file":      {args: []string{"-", samples + "fission-spec"}, stdin: "a: b: c", code: exitIncomplete, stdout: "kind: TimeTrigger", stderr: "stdin:1: skipped: malformed YAML"},
		"only a bad file":   {args: []string{"-"}, stdin: "[", code: exitFailed, stderr: "nothing was converted"},
		"nothing":           {args: []string{t.TempDir(), "-o", "json"}, code: exitFailed, stderr: "found nothing to convert"},
		"no such path":      {args: []string{samples + "fission-spec", "gone"}, code: exitFailed, stderr: "gone: "},
		"no path":           {code: exitUsage, stderr: "name a spec directory"},
		"a bad namespace":   {args: []string{"-", "-n", "A B"}, code: exitUsage, stderr: "not the name of a namespace"},
		"a bad domain":      {args: []string{"-", "--domain", "http://a"}, code: exitUsage, stderr: "not a domain"},
		"moved, as JSON":    {args: []string{"-", "-n", "trial", "-o", "json"}, stdin: environment, stdout: `"namespace": "trial"`},
		"a name stays text": {args: []string{"-"}, stdin: `{kind: Workflow, metadata: {name: "a\e[2J\nb"}}`, code: exitFailed, stderr: `Workflow a\x1b[2J b: `},
	} {
		t.Run(name, func(t *testing.T) {
			var stdout, stderr strings.Builder
			code := execute(t.Context(), append([]string{"import"}, test.args...), strings.NewReader(test.stdin), &stdout, &stderr)
			if code != test.code || !strings.Contains(stderr.String(), test.stderr) {
				t.Errorf("Want the exit code %d and %q, got %d and:\n%s", test.code, test.stderr, code, &stderr)
			}
			if !strings.Contains(stdout.String(), test.stdout) || test.stdout == "" && stdout.Len() > 0 {
				t.Errorf("Want %q on standard output, got:\n%s", test.stdout, &stdout)
			}
		})
	}
}

package version

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"stoke.dev/stoke/pkg/internal/function/references"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/testutil"
)

// cached gives the same bytes to each read, as the controller's cache does.
type cached map[string]references.Content

func (c cached) Read(_ context.Context, _ references.Kind, name string) (references.Content, error) {
	return c[name], nil
}

func mebibyteOf(line string) references.Content {
	return references.Content{"k": []byte(strings.Repeat(line, 1<<20/len(line)))}
}

func TestSmallSpecCannotTakeMuchMemory(t *testing.T) {
	reader := cached{"big": mebibyteOf(strings.Repeat("long", 16) + "\n"), "short": mebibyteOf("line\n"), "many": {}}
	for i := range 200 {
		reader["many"][fmt.Sprint(i)] = nil
	}
	random := make([]byte, 1e6)
	testutil.Must(rand.NewChaCha8([32]byte{}).Read(random))
	reader["random"] = references.Content{"k": random}
	list := func(count int, item string) string { return "[" + strings.Repeat(item+", ", count) + "]" }
	doubling := func(first string) string {
		env := "env: [{name: V0, " + first + "}"
		for i := range 26 {
			env += fmt.Sprintf(", {name: V%d, value: $(V%d)$(V%[2]d)}", i+1, i)
		}
		return env + "]"
	}
	const fromKey, past = "valueFrom: {secretKeyRef: {name: big, key: k}}", " takes its variables and files past the limit of "
	long := strings.Repeat("p", 100<<10)
	for name, test := range map[string]struct{ spec, want string }{
		"doubled text":         {doubling("value: a"), `variable "V24"` + past + "16 MiB"},
		"a doubled key":        {doubling(fromKey), `variable "V4"` + past + "16 MiB"},
		"a doubled field":      {doubling("valueFrom: {fieldRef: {fieldPath: metadata.name}}"), `variable "V16"` + past + "16 MiB"},
		"a doubled annotation": {doubling(`valueFrom: {fieldRef: {fieldPath: "metadata.annotations['a']"}}`), `variable "V6"` + past + "16 MiB"},
		"a repeated key":       {"env: " + list(100, "{name: A, "+fromKey+"}"), `Secret "big"` + past + "16 MiB"},
		"a repeated envFrom":   {"envFrom: " + list(100, "{secretRef: {name: big}}"), `Secret "big"` + past + "16 MiB"},
		"a repeated mount":     {"secrets: " + list(100, "{name: big}"), `Secret "big"` + past + "16 MiB"},
		"a repeated volume":    {"pod: {volumes: " + list(100, "{name: a, secret: {secretName: big}}") + "}", `Secret "big"` + past + "16 MiB"},
		"a long prefix":        {"envFrom: [{prefix: " + long + ", configMapRef: {name: many}}]", `ConfigMap "many"` + past + "16 MiB"},
		"a long mountPath":     {"configMaps: [{name: many, mountPath: /configs/" + long + "}]", `ConfigMap "many"` + past + "16 MiB"},
		"empty keys":           {"envFrom: " + list(100, "{configMapRef: {name: many}}"), `ConfigMap "many"` + past + "10000 in number"},
		"short lines":          {"secrets: " + list(3, "{name: short}"), `Secret "short"` + past + "500000 lines of Secrets"},
		"random bytes":         {"secrets: " + list(16, "{name: random}"), ""},
		"all that is allowed":  {"envFrom: " + list(15, "{secretRef: {name: big}}"), ""},
	} {
		w := newWorld(t, test.spec, nil)
		snapshot := testutil.Must(Open(w.revision()))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Resolve(t.Context(), reader, nil, w.fn, snapshot, "")
		runtime.ReadMemStats(&after)

		var want error
		if test.want != "" {
			want = &problem.Error{Reason: "ReferencesTooLarge", Message: test.want}
		}
		check(t, name, want, err)
		if took := after.TotalAlloc - before.TotalAlloc; took > 4*maxBytes {
			t.Errorf("Resolving %s took %d MiB", name, took>>20)
		}
	}
}

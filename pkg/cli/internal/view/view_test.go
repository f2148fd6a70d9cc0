package view

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"knative.dev/pkg/apis"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/clitest"
)

func TestManifestsKeepCodeByteForByte(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", " ", "\t", "\n", "\r\n", "---", "\ufeff", "\u0085", "\u2028", "\x7f", "é", "😀", "#", ": ", "'", "yes", "1e3", "~"}
	for range 1000 {
		var code strings.Builder
		for range random.IntN(8) {
			code.WriteString(pieces[random.IntN(len(pieces))])
		}
		want := &v1.Function{Spec: v1.FunctionSpec{Source: v1.Source{Inline: map[string]string{"index.js": code.String()}}}}
		var text bytes.Buffer
		clitest.Must(t, Manifests(&text, YAML, want, want))
		var got v1.Function
		// This is how kubectl reads a file.
		err := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text.String()), 4096).Decode(&got)
		if diff := cmp.Diff(want.Spec, got.Spec); diff != "" || err != nil {
			t.Fatalf("%v, from:\n%s(-want +got):\n%s", err, &text, diff)
		}
	}
}

func TestDescribeFitsOneScreenAndStaysText(t *testing.T) {
	now := time.Now()
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "dev", Name: "shop"}}
	fn.Spec.Env = []corev1.EnvVar{{Name: "TOKEN", Value: "hunter2"}}
	fn.Status.LatestRevision = "shop-new"
	fn.Status.MarkServing("shop-old")
	fn.Status.MarkVersionFailed(v1.ReasonLoadFailed, "index.js:2: \x1b[2J\nState: Ready")
	fn.Status.LastFailure = &v1.Failure{Revision: "shop-new", Time: metav1.NewTime(now.Add(-time.Minute)), Log: "first\x1b\n" + strings.Repeat("at x\n", 100) + "last"}
	report := &Report{Function: fn, Pods: make([]corev1.Pod, 100)}

	var text strings.Builder
	clitest.Must(t, report.Describe(&text, now))
	got := text.String()
	for _, want := range []string{`LoadFailed: index.js:2: \x1b[2J State: Ready`, "an earlier revision, shop-old", `"stoke rollback shop"`, "$TOKEN", "and 96 more", "60s ago", "| first", "| last"} {
		if !strings.Contains(got, want) {
			t.Errorf("No %q in:\n%s", want, got)
		}
	}
	if strings.Count(got, "\n") > 24 || strings.Contains(got, "\x1b") || strings.Contains(got, "hunter2") {
		t.Errorf("It is too long, or has an escape or a variable's value:\n%s", got)
	}
}

func TestNextStep(t *testing.T) {
	lacking, early := &v1.Function{}, &v1.Function{}
	lacking.Status.MarkVersionFailed(v1.ReasonSecretMissing, `Secret "db" does not exist`)
	early.Status.PropagateServiceStatus(&v1.ServerlessService{})
	for want, fn := range map[string]*v1.Function{"kubectl create secret generic db ": lacking, "wait a moment": early} {
		if got := (&Report{Function: fn}).nextStep(); !strings.Contains(got, want) {
			t.Errorf("The next step is %q, want one with %q", got, want)
		}
	}
}

func TestURLsAreThoseThatReachTheFunction(t *testing.T) {
	fn := &v1.Function{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Status: v1.FunctionStatus{URL: apis.HTTP("shop.dev")}}
	routes := make([]v1.HTTPTrigger, 4)
	for i := range routes {
		routes[i].Status.URL = fmt.Sprint("http://gateway/", i)
		routes[i].Status.Route = &v1.HTTPTriggerSpec{Targets: []v1.WeightedTarget{{Target: v1.Target{Name: "shop"}}}}
		routes[i].Status.MarkAdmitted()
	}
	routes[1].Status.MarkNotAdmitted("RouteConflict", "")
	routes[2].Status.Route.Targets[0].Weight = new(int32(0))
	routes[3].Namespace = "another"
	if diff := cmp.Diff([][]string{{"http://gateway/0"}, {"http://shop.dev"}}, [][]string{URLs(fn, routes), URLs(fn, routes[1:])}); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

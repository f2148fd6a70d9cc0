package kube

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAdviceIsGivenOnce(t *testing.T) {
	refusal := apierrors.NewForbidden(corev1.Resource("configmaps"), "code", errors.New(`User "dev" cannot delete it`))
	for _, err := range []error{refusal, fmt.Errorf("deleting it: %w", refusal), fmt.Errorf("%w; ask the owner", refusal)} {
		if got := Advise(Scope{}, err).Error(); strings.Count(got, "; ask the") != 1 || !strings.HasPrefix(got, err.Error()) {
			t.Errorf("Advise(%q) = %q, want it with one next step", err, got)
		}
	}
}

func TestAShellReadsACommandAsItWasMeant(t *testing.T) {
	for _, word := range []string{"plain", "My Café/config", "it's", `"a"`, "$HOME", "`true`", "a;b", "*", "~", `C:\kube`, "#"} {
		command := Scope{Kubeconfig: word}.Command("printf '<%s>'", word)
		got, err := exec.CommandContext(t.Context(), "sh", "-c", command[1:len(command)-1]).Output()
		if want := fmt.Sprintf("<%s><--kubeconfig><%[1]s>", word); string(got) != want || err != nil {
			t.Errorf("%s printed %q, %v; want %q", command, got, err, want)
		}
	}
}

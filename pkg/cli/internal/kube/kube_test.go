package kube

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAdviceIsGivenOnce(t *testing.T) {
	refusal := apierrors.NewForbidden(corev1.Resource("configmaps"), "code", errors.New(`User "dev" cannot delete it`))
	for _, err := range []error{refusal, fmt.Errorf("deleting it: %w", refusal), fmt.Errorf("%w; ask the owner", refusal)} {
		if got := Advise(err).Error(); strings.Count(got, "; ask the") != 1 || !strings.HasPrefix(got, err.Error()) {
			t.Errorf("Advise(%q) = %q, want it with one next step", err, got)
		}
	}
}

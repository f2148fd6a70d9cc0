package v1

import (
	"cmp"
	"context"
	"strings"

	"knative.dev/pkg/apis"
)

// SetDefaults implements apis.Defaultable. What the config-* ConfigMaps decide is left unset, so that
// an edit there reaches existing objects.
func (f *Function) SetDefaults(ctx context.Context) {
	s := &f.Spec
	// kubectl apply keeps a field that was filled in here, which must not block a move to or from an image.
	if old, ok := apis.GetBaseline(ctx).(*Function); ok && old.Spec.Executor == s.Executor && (old.Spec.Image == "") != (s.Image == "") {
		s.Executor = ""
	}
	if s.Image != "" {
		s.Executor = cmp.Or(s.Executor, ExecutorContainer)
	}
	s.Executor = canonical(cmp.Or(s.Executor, ExecutorPool), executors...)
	if archive := s.Source.Archive; archive != nil {
		// PowerShell prints a checksum in capitals, and registries with a prefix.
		archive.SHA256 = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(archive.SHA256)), "sha256:")
	}
	s.setDefaults()
}

package version

import (
	"fmt"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

const (
	// maxBytes fits the agent's memory limit.
	maxBytes = 16 << 20

	// maxEntries bounds what each costs beside its bytes, since keys can be empty.
	maxEntries = 10_000

	// maxSecretLines bounds the list of what to hide, which goes with each claim.
	maxSecretLines = 500_000
)

// budget counts a function's variables and files before they are made. A small spec can name one large
// Secret a thousand times, or double a variable forty times over, and all namespaces share the controller.
type budget struct{ bytes, entries, secretLines int }

// spend counts one variable or file. The kind and name are those of what it comes from.
func (b *budget) spend(bytes int, kind, name string) error {
	b.bytes += bytes
	b.entries++
	var limit string
	switch {
	case b.bytes > maxBytes:
		limit = fmt.Sprintf("%d MiB", maxBytes>>20)
	case b.entries > maxEntries:
		limit = fmt.Sprintf("%d in number", maxEntries)
	case b.secretLines > maxSecretLines:
		limit = fmt.Sprintf("%d lines of Secrets", maxSecretLines)
	default:
		return nil
	}
	return &problem.Error{Reason: v1.ReasonReferencesTooLarge, Message: fmt.Sprintf("%s %q takes its variables and files past the limit of %s", kind, name, limit)}
}

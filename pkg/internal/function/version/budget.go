package version

import (
	"fmt"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/problem"
)

const (
	// maxBytes limits the total size of variables and files, so that they fit within the agent's memory limit.
	maxBytes = 16 << 20

	// maxEntries limits the number of variables and files. Each one takes memory even if its value is empty.
	maxEntries = 10_000

	// maxSecretLines limits the list of Secret lines to redact, which is sent with every claim.
	maxSecretLines = 500_000
)

// budget limits a function's variables and files before memory is allocated for them. A small spec can name one large
// Secret a thousand times, or double a variable forty times over, and so exhaust the memory of a controller that all
// namespaces share.
type budget struct{ bytes, entries, secretLines int }

// spend counts one variable or file, and fails if that exceeds a limit. kind and name identify its source in the error.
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

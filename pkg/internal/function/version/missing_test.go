package version

import (
	"context"
	"testing"

	"stoke.dev/stoke/pkg/internal/function/references"
)

type emptyNamespace struct{}

func (emptyNamespace) Read(context.Context, references.Kind, string) (references.Content, error) {
	return nil, nil
}

func TestMissingNameReadsTheMessage(t *testing.T) {
	_, err := read(t.Context(), emptyNamespace{}, references.Secret, "db.prod", false)
	if err == nil || MissingName(err.Error()) != "db.prod" {
		t.Errorf("MissingName does not find db.prod in %v", err)
	}
}

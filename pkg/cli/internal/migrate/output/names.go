package output

import (
	"fmt"

	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/cli/internal/migrate/input"
)

type nameRequest struct {
	from         *input.Document
	kind, wanted string
}

// Name returns the name for a Stoke object that is made from a document. It is the wanted name, unless that is invalid or
// belongs to another object. The same arguments always give the same name.
func (s *Set) Name(from *input.Document, kind, wanted string) string {
	request := nameRequest{from, kind, wanted}
	if name, found := s.names[request]; found {
		return name
	}
	name, why := manifest.Name(wanted), "names have at most 63 lower-case letters, digits and hyphens, and start with a letter"
	// Also avoid the name of any other document, which may not have been converted yet and has the first right to it.
	for attempt := 0; s.taken.Has(identity{kind, s.home(from), name}) || name != from.Name && s.Find(from, from.Kind, name) != nil; attempt++ {
		name, why = manifest.WithDigest(manifest.Name(wanted), fmt.Sprint(wanted, attempt)), "another object has that name"
	}
	if name != wanted {
		from.Note(fmt.Sprintf("its %s is named %s, since %s; update whatever uses the name %s", kind, name, why, wanted))
	}
	s.names[request] = name
	s.taken.Insert(identity{kind, s.home(from), name})
	return name
}

// Reference returns the new name of the object that a field names.
func (s *Set) Reference(from *input.Document, at *input.Field, oldKind, kind, name string) string {
	if target := s.Find(from, oldKind, name); target != nil {
		return s.Name(target, kind, name)
	}
	if name == "" {
		at.Skip("names no %s; correct it", kind)
		return ""
	}
	from.Note(fmt.Sprintf("the %s %s is not in the input; import it too, unless it exists", kind, manifest.Name(name)))
	return manifest.Name(name)
}

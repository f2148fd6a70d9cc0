package input

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Level is the severity of a finding.
type Level string

// The levels.
const (
	// Skipped is for an object, or a file, that was not converted.
	Skipped Level = "skipped"

	// Lost is for a setting that did not carry over, in an object that did.
	Lost Level = "lost"

	// Note is for information about something that loses nothing.
	Note Level = "note"
)

// Finding is something that the user must be told. A finding that is not about a file has only a level and a message.
type Finding struct {
	File    string
	Line    int
	Level   Level
	Object  string
	Field   string
	Message string
}

// String has the form of a compiler's message, so that an editor can jump to the place.
func (f Finding) String() string {
	place := f.File
	if f.Line > 0 {
		place = fmt.Sprintf("%s:%d", f.File, f.Line)
	}
	var parts []string
	for _, part := range []string{place, string(f.Level), f.Object, f.Field, f.Message} {
		if part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ": ")
}

// Skip reports a fault that keeps the field's whole document from being converted.
func (f *Field) Skip(format string, args ...any) { f.report(Skipped, format, args...) }

// Lose reports that the field does not carry over.
func (f *Field) Lose(format string, args ...any) { f.report(Lost, format, args...) }

// LoseIfSet is Lose for a feature that an empty value, false or 0 turns off.
func (f *Field) LoseIfSet(format string, args ...any) {
	if f.Ignore(); f.IsSet() {
		f.Lose(format, args...)
	}
}

// Note reports information about a field, where nothing is lost.
func (f *Field) Note(format string, args ...any) { f.report(Note, format, args...) }

// NoteIfSet is Note for a feature that an empty value, false or 0 turns off.
func (f *Field) NoteIfSet(format string, args ...any) {
	if f.Ignore(); f.IsSet() {
		f.Note(format, args...)
	}
}

// report records a finding, and marks the field and everything below it as read. A list whose items are being read one by
// one is not marked.
func (f *Field) report(level Level, format string, args ...any) {
	f.read = f.read || !f.opened || !f.is(yaml.SequenceNode)
	f.document().add(level, f.line, f.Path(), fmt.Sprintf(format, args...))
}

// reportUnread reports each field that no converter has read, so that no field is dropped silently.
func (f *Field) reportUnread() {
	switch {
	case f.read || f.isEmpty():
	case f.repeated:
		f.Lose("is set again further down, and the last value counts; remove one")
	case !f.opened:
		f.Lose("Stoke has no such setting; check its spelling, or do without it")
	default:
		for _, child := range f.children {
			child.reportUnread()
		}
	}
}

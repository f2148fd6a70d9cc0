// Package input reads manifests, and keeps track of which of their fields have been read.
package input

import (
	"cmp"
	"slices"
	"strings"
)

// Document is one object of the input, or else a part of the input that could not be read.
type Document struct {
	// File is the path as the user would type it, or Stdin.
	File string

	// Root is the object itself.
	Root *Field

	// Group and Kind are in lower case. Group is empty for the core group, and where apiVersion is missing.
	Group, Kind string

	Namespace, Name string

	// title is the kind as it was written, and the name.
	title    string
	findings []Finding
	skipped  bool
}

func newDocument(file string, root *Field) *Document {
	d := &Document{File: file, Root: root}
	root.owner = d
	return d
}

// unreadable returns a skipped Document that stands for a file, or a part of a file, that could not be read.
func unreadable(file string, line int, format string, args ...any) *Document {
	d := newDocument(file, &Field{line: line})
	d.Root.Skip(format, args...)
	return d
}

// identify reads what all objects have. The items of a typed list have the list's group and kind.
func (d *Document) identify(group, kind string) {
	if own, _, found := strings.Cut(d.Root.Get("apiVersion").Text(), "/"); found {
		group = own
	}
	kind = cmp.Or(d.Root.Get("kind").Text(), kind)
	d.Group, d.Kind = strings.ToLower(group), strings.ToLower(kind)
	d.Namespace, d.Name = d.Root.Get("metadata", "namespace").Text(), d.Root.Get("metadata", "name").Text()
	if d.Name == "" && d.Root.Get("name").isScalar() {
		// Fission's ArchiveUploadSpec and DeploymentConfig have no metadata.
		d.Name = d.Root.Get("name").Text()
	}
	if kind != "" {
		d.title = strings.TrimSpace(kind + " " + d.Name)
	}
}

// Place is the file and the line at which the document starts.
func (d *Document) Place() string { return Finding{File: d.File, Line: d.Root.line}.String() }

// Skipped reports whether the document was left unconverted because of a fault.
func (d *Document) Skipped() bool { return d.skipped }

// Note reports something about the whole document. Unlike Field.Note, it marks no field as read.
func (d *Document) Note(message string) { d.add(Note, d.Root.line, "", message) }

func (d *Document) add(level Level, line int, field, message string) {
	// What follows the first fault is often its consequence.
	if d.skipped {
		return
	}
	if level == Skipped {
		d.skipped, d.findings = true, nil
	}
	d.findings = append(d.findings, Finding{File: d.File, Line: line, Level: level, Object: d.title, Field: field, Message: message})
}

// Findings returns the reported findings, and a finding for each field that was never read, ordered by line. For a skipped
// document, it returns only the reason for skipping it.
func (d *Document) Findings() []Finding {
	d.Root.reportUnread()
	slices.SortStableFunc(d.findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	// Remove duplicates: a field that several objects use is reported once by each of them.
	seen := map[Finding]bool{}
	return slices.DeleteFunc(slices.Clone(d.findings), func(f Finding) bool {
		defer func() { seen[f] = true }()
		return seen[f]
	})
}

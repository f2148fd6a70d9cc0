package input

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Field is a part of a document. A field that is absent or null gives zero values. A field of the wrong type also gives
// zero values, and marks its document as skipped, so a converter can keep reading without error handling.
type Field struct {
	owner    *Document // of the root only
	parent   *Field
	key      string // or the index, in a list
	line     int
	children []*Field

	// These are all that is kept of its yaml.Node, which is larger than a Field.
	value, tag string
	kind       yaml.Kind // 0 if absent or null
	styled     bool      // it is not a plain scalar

	repeated bool // a later key of the mapping is the same
	opened   bool // its children are accounted for one by one
	read     bool // it is accounted for, with all below it
}

func (f *Field) document() *Document {
	for f.owner == nil {
		f = f.parent
	}
	return f.owner
}

// Key is the field's name, as it was written.
func (f *Field) Key() string { return f.key }

// Path is the field's place in its document, such as spec.containers[0].image.
func (f *Field) Path() string {
	switch {
	case f.owner != nil:
		return ""
	case f.parent.is(yaml.SequenceNode):
		return fmt.Sprintf("%s[%s]", f.parent.Path(), f.key)
	default:
		return strings.TrimPrefix(f.parent.Path()+"."+f.key, ".")
	}
}

func (f *Field) is(kind yaml.Kind) bool { return f.kind == kind }

func (f *Field) isScalar() bool { return f.is(yaml.ScalarNode) }

// Exists reports whether the field is there and not null.
func (f *Field) Exists() bool { return f.kind != 0 }

// IsSet reports whether the field holds anything but empty values, false and 0.
func (f *Field) IsSet() bool {
	if f.isScalar() {
		return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(f.value))
	}
	return slices.ContainsFunc(f.children, (*Field).IsSet)
}

func (f *Field) isEmpty() bool {
	if f.isScalar() {
		return f.value == ""
	}
	return !slices.ContainsFunc(f.children, func(child *Field) bool { return !child.isEmpty() })
}

// Ignore marks a field as read, so that it is not reported as lost although nothing in the output corresponds to it.
func (f *Field) Ignore() { f.read = true }

// expect reports whether the field is of the kind. Templates write "" for a mapping or a list that they lack.
func (f *Field) expect(kind yaml.Kind, what string) bool {
	if !f.is(kind) && !f.isEmpty() {
		f.Skip("expected %s; correct it", what)
	}
	return f.is(kind)
}

// Get returns the field at a path of keys, which match in any letter case. If two keys match, the last one wins.
func (f *Field) Get(keys ...string) *Field {
	for _, key := range keys {
		next := &Field{parent: f, key: key, line: f.line}
		if f.expect(yaml.MappingNode, "keys with values") {
			f.opened = true
			for _, child := range f.children {
				if strings.EqualFold(child.key, key) {
					next.repeated, next = true, child
				}
			}
		}
		f = next
	}
	return f
}

// Entries returns the values of a mapping whose keys are the user's own.
func (f *Field) Entries() []*Field {
	if !f.expect(yaml.MappingNode, "keys with values") {
		return nil
	}
	f.opened = true
	return slices.DeleteFunc(slices.Clone(f.children), func(child *Field) bool { return child.repeated })
}

// Items returns the items of a list, except empty items: Fission's CLI writes a pull secret with no name.
func (f *Field) Items() []*Field {
	if !f.expect(yaml.SequenceNode, "a list") {
		return nil
	}
	f.opened = true
	return slices.DeleteFunc(slices.Clone(f.children), (*Field).isEmpty)
}

// Text returns a single value as it was written.
func (f *Field) Text() string {
	if f.Ignore(); !f.expect(yaml.ScalarNode, "a single value") {
		return ""
	}
	return f.value
}

// Texts returns a list of single values.
func (f *Field) Texts() (texts []string) {
	for _, item := range f.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// scalar parses a single value, whether or not it is quoted.
func scalar[T any](f *Field, what string, parse func(string) (T, bool)) (value T) {
	text := strings.TrimSpace(f.Text())
	if text == "" {
		return value
	}
	parsed, ok := parse(text)
	if !ok {
		f.Skip("expected %s, not %.40q; correct it", what, text)
		return value
	}
	return parsed
}

func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && number >= 0 && number <= math.MaxInt32
}

// Number returns the field as a number, which must not be negative and must fit an int32.
func (f *Field) Number() float64 { return scalar(f, "a number from 0 to 2147483647", parseNumber) }

// Int is Number with no fraction.
func (f *Field) Int() int32 {
	return scalar(f, "a whole number from 0 to 2147483647", func(text string) (int32, bool) {
		number, ok := parseNumber(text)
		return int32(number), ok && number == math.Trunc(number)
	})
}

// Seconds reads the field as a whole number of seconds.
func (f *Field) Seconds() time.Duration { return time.Duration(f.Int()) * time.Second }

// Duration returns a length of time in Go's form.
func (f *Field) Duration() time.Duration {
	return scalar(f, "a length of time such as 90s", func(text string) (time.Duration, bool) {
		length, err := time.ParseDuration(text)
		return length, err == nil && length >= 0
	})
}

// Bool also takes yes, no, on and off, as Kubernetes does.
func (f *Field) Bool() bool {
	return scalar(f, "true or false", func(text string) (value, ok bool) {
		err := (&yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(text)}).Decode(&value)
		return value, err == nil
	})
}

package settings

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// deleteKey, with the text "delete", makes an overlay's object or list item remove the one of its name. kustomize and
// kubectl spell it the same way.
const deleteKey = "$patch"

// namedLists are the fields whose items an overlay replaces one by one, by name. It replaces any other list whole.
var namedLists = []string{"env", "secrets", "configMaps"}

// place is where something stands in a file.
type place struct {
	file string
	line int
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", p.file, p.line, fmt.Sprintf(format, args...))
}

// value is a part of an object that remembers its place, so that a mistake can be located after files have been merged.
// It is a mapping if fields is not nil, a list if items is not nil, and otherwise a scalar or null.
type value struct {
	place
	fields map[string]*value
	items  []*value
	scalar any

	// isDeletion says that the mapping has deleteKey.
	isDeletion bool
}

func (v *value) isNull() bool { return v.fields == nil && v.items == nil && v.scalar == nil }

// text returns the string at a path of fields, or "".
func (v *value) text(path ...string) string {
	for _, name := range path {
		if v = v.fields[name]; v == nil {
			return ""
		}
	}
	text, _ := v.scalar.(string)
	return text
}

// plain returns what encoding/json would make of the value. It leaves out fields that are null.
func (v *value) plain() any {
	switch {
	case v.fields != nil:
		fields := map[string]any{}
		for name, field := range v.fields {
			if !field.isNull() {
				fields[name] = field.plain()
			}
		}
		return fields
	case v.items != nil:
		items := []any{}
		for _, item := range v.items {
			items = append(items, item.plain())
		}
		return items
	default:
		return v.scalar
	}
}

var pathSegment = regexp.MustCompile(`\[([^\]]*)\]|[^.\[]+`)

// locate returns the place of a path such as spec.env[0].name, or of as much of the path as exists.
func (v *value) locate(path string) place {
	for _, match := range pathSegment.FindAllStringSubmatch(path, -1) {
		name := cmp.Or(match[1], match[0])
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(v.items) {
			v = v.items[i]
		} else if field := v.fields[name]; field != nil {
			v = field
		} else {
			break
		}
	}
	return v.place
}

// overlay returns base with over laid on it. Mappings are merged field by field, and a null removes a field. field is the
// name under which both stand. base may be nil.
func overlay(base, over *value, field string) (merged *value, err error) {
	if base == nil {
		base = &value{}
	}
	switch {
	case over.isDeletion:
		return nil, over.errorf("%s removes only a whole object, or an item of %v; to remove a field, set it to null", deleteKey, namedLists)
	case over.fields != nil:
		merged = &value{place: over.place, fields: map[string]*value{}}
		maps.Copy(merged.fields, base.fields)
		for _, name := range slices.Sorted(maps.Keys(over.fields)) {
			if merged.fields[name], err = overlay(base.fields[name], over.fields[name], name); err != nil {
				return nil, err
			}
		}
		return merged, nil
	case len(over.items) > 0 && slices.Contains(namedLists, field):
		return overlayNamed(base, over)
	case over.items != nil:
		// This only checks the items, since there is nothing to lay them on.
		for _, item := range over.items {
			if _, err := overlay(nil, item, ""); err != nil {
				return nil, err
			}
		}
	}
	return over, nil
}

// overlayNamed replaces an item whole, so that a variable can change from a value to a reference. The item keeps its
// position, since a variable may refer to those before it.
func overlayNamed(base, over *value) (*value, error) {
	merged := &value{place: over.place, items: append([]*value{}, base.items...)}
	for _, item := range over.items {
		name := item.text("name")
		i := slices.IndexFunc(merged.items, func(other *value) bool { return slices.Contains(base.items, other) && other.text("name") == name })
		switch {
		case item.isDeletion && i < 0:
			return nil, item.errorf("there is no %q to remove; correct the name, or delete this item if stoke.yaml no longer has it", name)
		case item.isDeletion:
			merged.items = slices.Delete(merged.items, i, i+1)
		case i < 0:
			merged.items = append(merged.items, item)
		default:
			merged.items[i] = item
		}
	}
	return merged, nil
}

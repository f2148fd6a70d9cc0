package input

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// Decode reads a field as one of Kubernetes' types. The keys that the type lacks stay unread.
func Decode[T any](f *Field) (value T) {
	if f.Ignore(); !f.Exists() {
		return value
	}
	// This decoder, unlike JSON's, takes a number where the type has a string.
	text, err := yaml.Marshal(f.plain())
	if err == nil {
		err = kubeyaml.Unmarshal(text, &value)
	}
	var kept any
	if err == nil {
		if text, err = json.Marshal(value); err == nil {
			err = json.Unmarshal(text, &kept)
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		f.Skip("%s; correct it", strings.TrimSpace(wrong.Field+" cannot be of the type "+wrong.Value))
	} else if err != nil {
		f.Skip("%s; correct it", strings.TrimPrefix(err.Error(), "error unmarshaling JSON: while decoding JSON: "))
	}
	f.markKept(kept)
	return value
}

// plain returns the field's value as maps, slices and scalar nodes, with no aliases and no line numbers.
func (f *Field) plain() any {
	switch {
	case f.isScalar():
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: f.tag, Value: f.value}
		if f.styled {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node
	case f.is(yaml.MappingNode):
		entries := map[string]any{}
		for _, child := range f.children {
			entries[child.key] = child.plain()
		}
		return entries
	case f.is(yaml.SequenceNode):
		items := make([]any, len(f.children))
		for i, child := range f.children {
			items[i] = child.plain()
		}
		return items
	default:
		return nil
	}
}

// markKept marks as read the fields that are still in kept, the value after a round trip through a Go type. The round trip
// omits false and 0.
func (f *Field) markKept(kept any) {
	f.read, f.opened = false, true
	entries, _ := kept.(map[string]any)
	items, _ := kept.([]any)
	if len(f.children) == 0 {
		f.Ignore()
	}
	for i, child := range f.children {
		value, found := entries[child.key]
		if i < len(items) {
			value, found = items[i], true
		}
		if !found {
			value, found = lookUpInAnyCase(entries, child.key)
		}
		if child.repeated {
			continue
		}
		if found {
			child.markKept(value)
		} else if !child.IsSet() {
			child.Ignore()
		}
	}
}

func lookUpInAnyCase(entries map[string]any, key string) (any, bool) {
	for other, value := range entries {
		if strings.EqualFold(other, key) {
			return value, true
		}
	}
	return nil, false
}

// Equal reports whether two fields have the same value.
func (f *Field) Equal(other *Field) bool { return reflect.DeepEqual(f.plain(), other.plain()) }

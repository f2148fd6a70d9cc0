package settings

import (
	_ "embed" // For the specs.
	"encoding/json"
	"maps"
	"slices"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// specs has the schema of each kind's spec, taken from its CRD, so that there is no second schema to keep current.
//
//go:embed zz_generated.specs.json
var specs []byte

type schema = map[string]any

// Schema returns the JSON Schema of one object of a stoke.yaml, or of a file that is laid over it.
func Schema(isOverlay bool) (any, error) {
	var specOf map[string]schema
	if err := json.Unmarshal(specs, &specOf); err != nil {
		return nil, err
	}
	for name := range fieldsFromCode {
		delete(specOf[functionKind]["properties"].(schema), name)
	}
	kinds := slices.Sorted(maps.Keys(newObjects()))
	var byKind []any
	for _, kind := range kinds {
		adapt(specOf[kind], isOverlay)
		// A spec whose lines are all comments is null.
		specOf[kind]["type"] = []any{"object", "null"}
		byKind = append(byKind, schema{
			"if":   schema{"required": []any{"kind"}, "properties": schema{"kind": schema{"const": kind}}},
			"then": schema{"properties": schema{"spec": specOf[kind]}},
		})
	}
	properties := schema{
		"apiVersion": schema{"const": v1.SchemeGroupVersion.String()},
		"kind":       schema{"enum": kinds},
		"metadata": schema{"type": "object", "required": []any{"name"}, "properties": schema{
			"name": schema{"type": "string"}, "labels": schema{"type": "object"}, "annotations": schema{"type": "object"},
		}},
		"spec": schema{},
	}
	if isOverlay {
		properties[deleteKey] = schema{"const": "delete"}
	}
	return schema{
		"$schema": "http://json-schema.org/draft-07/schema#", "title": "An object of a " + FileName,
		"type": "object", "required": []any{"apiVersion", "kind", "metadata"}, "additionalProperties": false,
		"properties": properties, "allOf": byKind,
	}, nil
}

// adapt turns a part of a CRD's schema into what an editor should check. Unknown fields are mistakes. In an overlay, any
// field may be left out or be null.
func adapt(s schema, isOverlay bool) {
	if properties, ok := s["properties"].(schema); ok {
		s["additionalProperties"] = false
		for _, property := range properties {
			adapt(property.(schema), isOverlay)
		}
		if isOverlay && properties["name"] != nil {
			properties[deleteKey] = schema{"const": "delete"}
		}
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if part, ok := s[key].(schema); ok {
			adapt(part, isOverlay)
		}
	}
	var types []any
	switch {
	case s["x-kubernetes-int-or-string"] == true:
		// A quantity may also be a number such as 0.5.
		delete(s, "anyOf")
		types = []any{"number", "string"}
	case s["type"] == "string" && s["enum"] == nil && s["pattern"] == nil:
		// A file may have text such as 8080 without quotes.
		types = []any{"string", "number", "boolean"}
	case s["type"] != nil:
		types = []any{s["type"]}
	default:
		return
	}
	if isOverlay {
		delete(s, "required")
		if types = append(types, "null"); s["enum"] != nil {
			s["enum"] = append(s["enum"].([]any), nil)
		}
	}
	s["type"] = types
}

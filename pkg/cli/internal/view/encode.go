// Package view writes functions for people and for programs.
package view

import (
	"encoding/json"
	"io"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubescheme "k8s.io/client-go/kubernetes/scheme"

	stokescheme "stoke.dev/stoke/pkg/client/clientset/versioned/scheme"
)

// Format is a value of --output. The empty Format means text for people to read.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

// Encode writes a value by its JSON tags.
func Encode(w io.Writer, format Format, value any) error {
	if format == JSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	// Kubernetes' own converter reads JSON as YAML, which fails on characters that code may have, such as a BOM.
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var plain any
	if err := utiljson.Unmarshal(text, &plain); err != nil {
		return err
	}
	if text, err = yaml.Marshal(plain); err == nil {
		_, err = w.Write(text)
	}
	return err
}

// List writes objects as kubectl does.
func List(w io.Writer, format Format, objects ...runtime.Object) error {
	items := []any{}
	for _, obj := range objects {
		item, err := withKind(obj)
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	return Encode(w, format, map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
}

// Manifests writes objects as people keep them in a file.
func Manifests(w io.Writer, format Format, objects ...runtime.Object) error {
	if format == JSON {
		return List(w, format, objects...)
	}
	for i, obj := range objects {
		item, err := withKind(obj)
		if err == nil && i > 0 {
			_, err = io.WriteString(w, "---\n")
		}
		if err == nil {
			err = Encode(w, YAML, item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withKind converts an object to a map. It restores the apiVersion and kind, which a typed client drops, and removes
// managedFields.
func withKind(obj runtime.Object) (map[string]any, error) {
	kinds, _, err := stokescheme.Scheme.ObjectKinds(obj)
	if err != nil {
		kinds, _, err = kubescheme.Scheme.ObjectKinds(obj)
	}
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	var plain unstructured.Unstructured
	if err := utiljson.Unmarshal(text, &plain.Object); err != nil {
		return nil, err
	}
	plain.SetGroupVersionKind(kinds[0])
	plain.SetManagedFields(nil)
	return plain.Object, nil
}

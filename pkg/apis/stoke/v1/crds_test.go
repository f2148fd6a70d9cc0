package v1

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"
)

// field is the part of a schema that kubectl explain shows.
type field struct {
	Description string
	Properties  map[string]field
}

type column struct{ Name string }

func TestEveryKindIsAtHomeInKubectl(t *testing.T) {
	paths, err := filepath.Glob("../../../../config/300-crds/*.yaml")
	check(t, "Glob()", nil, err)
	shortNames := map[string][]string{}
	for _, path := range paths {
		var crd struct {
			Spec struct {
				Scope string
				Names struct {
					Kind                   string
					ShortNames, Categories []string
				}
				Versions []struct {
					AdditionalPrinterColumns []column
					Schema                   struct{ OpenAPIV3Schema field }
				}
			}
		}
		text, err := os.ReadFile(path)
		check(t, "ReadFile()", nil, err)
		check(t, "Unmarshal()", nil, yaml.Unmarshal(text, &crd))
		kind, version := crd.Spec.Names.Kind, crd.Spec.Versions[0]
		fields := version.Schema.OpenAPIV3Schema.Properties

		shortNames[kind] = crd.Spec.Names.ShortNames
		check(t, kind+"'s scope", "Namespaced", crd.Spec.Scope)
		check(t, kind+"'s categories", []string{"stoke"}, crd.Spec.Names.Categories)
		check(t, kind+" has a Ready column", true, slices.Contains(version.AdditionalPrinterColumns, column{"Ready"}))
		check(t, kind+" has observedGeneration", true, fields["status"].Properties["observedGeneration"].Description != "")
		for _, part := range []string{"spec", "status"} {
			for name, f := range fields[part].Properties {
				if f.Description == "" {
					t.Errorf("%s.%s.%s has no description", kind, part, name)
				}
			}
		}
	}
	check(t, "Short names", map[string][]string{
		"Canary": {"stcanary"}, "Environment": {"stenv"}, "Function": {"stfn"}, "HTTPTrigger": {"sthttp"},
		"ServerlessService": {"stsvc"}, "TimeTrigger": {"sttime"},
	}, shortNames)
}

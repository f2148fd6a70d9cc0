// Command schema prints the schema of the spec of each CRD in the files that its arguments name, as one JSON object keyed by kind.
package main

import (
	"encoding/json"
	"log"
	"os"

	"sigs.k8s.io/yaml"
)

type definition struct {
	Spec struct {
		Names    struct{ Kind string }
		Versions []struct {
			Schema struct {
				OpenAPIV3Schema struct{ Properties struct{ Spec any } }
			}
		}
	}
}

func main() {
	specs := map[string]any{}
	for _, path := range os.Args[1:] {
		text, err := os.ReadFile(path) //nolint:gosec // The paths are the developer's own.
		if err != nil {
			log.Fatal(err)
		}
		var crd definition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			log.Fatal(err)
		}
		specs[crd.Spec.Names.Kind] = crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties.Spec
	}
	if err := json.NewEncoder(os.Stdout).Encode(specs); err != nil {
		log.Fatal(err)
	}
}

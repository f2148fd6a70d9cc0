package agent

import (
	"encoding/json"
	"log"
	"os"
)

// setting reads a variable that the pod's template has as JSON. It returns nil if that is not set.
func setting[T any](name string) (value *T) {
	if encoded, ok := os.LookupEnv(name); ok {
		if err := json.Unmarshal([]byte(encoded), &value); err != nil {
			log.Fatalf("Reading %s: %v", name, err)
		}
	}
	return value
}

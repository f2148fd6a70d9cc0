package executor

import (
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/function/version"
)

func TestNeedsProof(t *testing.T) {
	for name, test := range map[string]struct {
		revision    string
		initialPods int32
		failure     *v1.Failure
		want        bool
	}{
		"new code":                   {"new", 1, nil, true},
		"new code, with no proofs":   {"new", 0, nil, false},
		"a new Secret alone":         {"proven", 1, nil, false},
		"this version has failed":    {"proven", 0, &v1.Failure{Version: "this", Unresolved: true}, true},
		"it has loaded since":        {"proven", 1, &v1.Failure{Version: "this"}, false},
		"another version had failed": {"proven", 1, &v1.Failure{Version: "other", Unresolved: true}, false},
	} {
		status := v1.FunctionStatus{ProvenRevision: "proven", LastFailure: test.failure}
		w := &Runnable{Version: &version.Version{Revision: test.revision, Digest: "this"}}
		check(t, name, test.want, w.NeedsProof(&status, &v1.Limits{InitialPods: test.initialPods}))
	}
}

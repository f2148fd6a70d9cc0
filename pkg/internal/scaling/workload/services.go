package workload

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
)

// Key identifies a workload, whichever version of its API a reference uses.
func Key(namespace, apiVersion, kind, name string) string {
	return key(namespace, schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind(), name)
}

func key(namespace string, kind schema.GroupKind, name string) string {
	return index.Key(namespace, kind.String()+"/"+name)
}

// Services finds ServerlessServices by the Key of their scale target.
type Services struct {
	index.Index[*v1.ServerlessService]
}

// ServicesByTarget indexes a cache of ServerlessServices.
func ServicesByTarget(indexer cache.Indexer) Services {
	return Services{index.New(indexer, "target", func(sks *v1.ServerlessService) []string {
		if ref := sks.Spec.ScaleTargetRef; ref != nil {
			return []string{Key(sks.Namespace, ref.APIVersion, ref.Kind, ref.Name)}
		}
		return nil
	})}
}

// targeting returns the services that name a workload.
func (s Services) targeting(namespace string, kind schema.GroupKind, name string) []*v1.ServerlessService {
	return s.Get(key(namespace, kind, name))
}

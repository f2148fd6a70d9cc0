package httptrigger

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/index"
	"stoke.dev/stoke/pkg/internal/routes"
)

// triggerIndex finds the triggers that bear on each other.
type triggerIndex struct {
	byHost, byShape, byTarget index.Index[*v1.HTTPTrigger]
}

func newTriggerIndex(indexer cache.Indexer) triggerIndex {
	return triggerIndex{
		byHost: index.New(indexer, "host", func(t *v1.HTTPTrigger) []string {
			if t.Spec.Host == "" {
				return nil
			}
			return []string{t.Spec.Host}
		}),
		byShape: index.New(indexer, "shape", func(t *v1.HTTPTrigger) []string {
			if t.Status.Route == nil {
				return nil
			}
			return []string{routes.Shape(t.Status.Route)}
		}),
		byTarget: index.New(indexer, "target", func(t *v1.HTTPTrigger) (keys []string) {
			for _, target := range t.Spec.Targets {
				keys = append(keys, routes.TargetKey(t.Namespace, target.Target))
			}
			return keys
		}),
	}
}

func (i triggerIndex) callersOf(kind v1.TargetKind, obj metav1.Object) []*v1.HTTPTrigger {
	return i.byTarget.Get(routes.TargetKey(obj.GetNamespace(), v1.Target{Kind: kind, Name: obj.GetName()}))
}

// rivalsForHost returns the triggers that may win or lose t's host when t takes it or lets it go.
func (i triggerIndex) rivalsForHost(t *v1.HTTPTrigger) []*v1.HTTPTrigger {
	return slices.DeleteFunc(i.byHost.Unsorted(t.Spec.Host), func(other *v1.HTTPTrigger) bool { return other.Namespace == t.Namespace })
}

// rivalsForRoute returns the triggers whose routes t's may shadow.
func (i triggerIndex) rivalsForRoute(t *v1.HTTPTrigger) []*v1.HTTPTrigger {
	if t.Status.Route == nil {
		return nil
	}
	return i.byShape.Get(routes.Shape(t.Status.Route))
}

// hostOwner returns the namespace that owns t's host, of those that are allowed.
func (i triggerIndex) hostOwner(t *v1.HTTPTrigger, allows func(namespace string) bool) string {
	return index.FirstAllowedUser(t, i.byHost.Unsorted(t.Spec.Host), allows, holdsHost).Namespace
}

func holdsHost(t *v1.HTTPTrigger) bool {
	return t.Status.Route != nil && t.Status.Route.Host == t.Spec.Host
}

// shadowOf returns the oldest trigger that gets some of the requests that t matches, or nil.
func (i triggerIndex) shadowOf(t *v1.HTTPTrigger) *v1.HTTPTrigger {
	older := slices.DeleteFunc(i.byShape.Get(routes.Shape(&t.Spec)), func(other *v1.HTTPTrigger) bool {
		return index.ByAge(other, t) >= 0 || !routes.SharesMethods(other.Status.Route, &t.Spec)
	})
	if len(older) == 0 {
		return nil
	}
	return slices.MinFunc(older, index.ByAge)
}

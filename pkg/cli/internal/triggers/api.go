package triggers

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stoke.dev/stoke/pkg/internal/kube/child"
)

// API is a generated client without its Go type, so that one loop can serve every kind.
type API interface {
	child.Client[Object]
	child.Deleter
	List(ctx context.Context, options metav1.ListOptions) ([]Object, error)
}

type generatedClient[T Object, List runtime.Object] interface {
	child.Client[T]
	child.Deleter
	List(ctx context.Context, options metav1.ListOptions) (List, error)
}

type untyped[T Object, List runtime.Object] struct {
	child.Deleter
	client generatedClient[T, List]
}

func newAPI[T Object, List runtime.Object](client generatedClient[T, List]) API {
	return untyped[T, List]{client, client}
}

func (u untyped[T, List]) Get(ctx context.Context, name string, options metav1.GetOptions) (Object, error) {
	return u.client.Get(ctx, name, options)
}

func (u untyped[T, List]) Create(ctx context.Context, obj Object, options metav1.CreateOptions) (Object, error) {
	return u.client.Create(ctx, obj.(T), options)
}

func (u untyped[T, List]) Update(ctx context.Context, obj Object, options metav1.UpdateOptions) (Object, error) {
	return u.client.Update(ctx, obj.(T), options)
}

func (u untyped[T, List]) List(ctx context.Context, options metav1.ListOptions) (objects []Object, _ error) {
	list, err := u.client.List(ctx, options)
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(Object))
		return nil
	})
	return objects, err
}

// Items returns the objects of one kind as values of their Go type.
func Items[Item any, T interface {
	*Item
	Object
}](objects []Object) (items []Item) {
	for _, obj := range objects {
		items = append(items, *obj.(T))
	}
	return items
}

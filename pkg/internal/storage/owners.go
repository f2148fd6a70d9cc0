package storage

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// These are the keys of a stream's metadata.
const (
	namespaceKey    = "stoke.dev/namespace"
	installationKey = "stoke.dev/installation"
)

// Namespace is a Kubernetes namespace. One that is deleted and made again has another UID, and so other data.
type Namespace struct{ Name, UID string }

// Owner is a namespace that has data in the store.
type Owner struct {
	Namespace

	// IsOurs is false if another installation of Stoke made its stream, in a NATS account that the two share.
	IsOurs bool
}

// IsGone reports whether the owner is a namespace of this cluster that has been deleted. It asks the API server, because a
// namespace may be too new to be in a cache.
func (o Owner) IsGone(ctx context.Context, namespaces corev1client.NamespaceInterface) (bool, error) {
	if !o.IsOurs {
		return false, nil
	}
	namespace, err := namespaces.Get(ctx, o.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return err == nil && string(namespace.UID) != o.UID, err
}

// eachOwner calls use for each stream whose name is the prefix and a UID. It goes on after a stream that cannot be read.
func (s *Store) eachOwner(ctx context.Context, prefix string, use func(Owner, *jetstream.StreamInfo)) error {
	js, err := s.connect(ctx)
	if err != nil {
		return err
	}
	// Only names are listed, because a full listing waits for every server of a cluster, even one that has died.
	listing := js.StreamNames(ctx)
	var uids []string
	for name := range listing.Name() {
		if uid, ok := strings.CutPrefix(name, prefix); ok {
			uids = append(uids, uid)
		}
	}
	errs := []error{listing.Err()}
	for _, uid := range uids {
		stream, err := js.Stream(ctx, prefix+uid)
		if errs = append(errs, err); err == nil {
			metadata := stream.CachedInfo().Config.Metadata
			use(Owner{Namespace: Namespace{Name: metadata[namespaceKey], UID: uid}, IsOurs: s.isOurs(metadata)}, stream.CachedInfo())
		}
	}
	return errors.Join(errs...)
}

func (s *Store) metadataOf(namespace Namespace) map[string]string {
	return map[string]string{namespaceKey: namespace.Name, installationKey: string(s.options.Keys.Controller)}
}

func (s *Store) isOurs(metadata map[string]string) bool {
	return metadata[installationKey] == string(s.options.Keys.Controller)
}

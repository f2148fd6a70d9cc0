package function

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/internal/executor"
	"stoke.dev/stoke/pkg/internal/references"
)

// hasAnnounceKey reads the key as a reference, since no informer holds Secrets. Every workload of a function
// that has one has the same.
func hasAnnounceKey(ctx context.Context, reader *references.Pass, workloads ...*executor.Workload) (bool, error) {
	for _, w := range workloads {
		if w != nil && w.AnnounceKey != nil {
			content, err := reader.Read(ctx, references.Secret, w.AnnounceKey.Name)
			return content != nil, err
		}
	}
	return false, nil
}

// createAnnounceKey makes the key go with the Deployment, so Stoke needs no right to change or delete a Secret.
func (r *reconciler) createAnnounceKey(ctx context.Context, key *corev1.Secret, deployment *appsv1.Deployment) error {
	key.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name, UID: deployment.UID}}
	if _, err := r.kube.CoreV1().Secrets(key.Namespace).Create(ctx, key, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating Secret %q: %w", key.Name, err)
	}
	return nil
}

package function

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/controller"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/executor"
	"stoke.dev/stoke/pkg/internal/references"
)

// lacksAnnounceKey reads the key as a reference, since no informer holds Secrets. Every workload of a function
// that has one has the same.
func lacksAnnounceKey(ctx context.Context, reader *references.Pass, workloads ...*executor.Workload) bool {
	for _, w := range workloads {
		if w != nil && w.AnnounceKey != nil {
			content, _ := reader.Read(ctx, references.Secret, w.AnnounceKey.Name) // Creating it shows any lasting cause.
			return content == nil
		}
	}
	return false
}

// createAnnounceKey makes the key go with the Deployment, so Stoke needs no right to change or delete a Secret.
// The pods serve without it, so a refusal fails nothing.
func (r *reconciler) createAnnounceKey(ctx context.Context, fn *v1.Function, key *corev1.Secret, deployment *appsv1.Deployment) {
	key.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name, UID: deployment.UID}}
	if _, err := r.kube.CoreV1().Secrets(key.Namespace).Create(ctx, key, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		controller.GetEventRecorder(ctx).Eventf(fn, corev1.EventTypeWarning, eventSlowWake, "A wake takes about half a second longer without the agent's Secret: %v", err)
	}
}
